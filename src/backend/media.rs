//! Images and PDFs, as a model is given them.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::support::files::{self, MIB};
use crate::support::text::slug;

const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const PDF: &str = "application/pdf";
/// Anthropic's, which is the lowest.
const MAX_IMAGE_BYTES: usize = 5 * MIB;
/// In base64, this stays below every provider's limit on a request but Gemini's.
pub(crate) const MAX_ATTACHED_BYTES: usize = 20 * MIB;

/// What a backend can be given besides text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Takes {
    Text,
    Images,
    ImagesAndPdfs,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Media {
    /// A plain file name, whose extension fits the content.
    pub(super) name: String,
    pub(super) mime: String,
    /// In base64.
    pub(super) data: String,
}

impl Takes {
    /// Fails unless it is enough for the file, which may be known only by its name.
    pub(super) fn check(self, backend: &str, is_pdf: bool) -> Result<(), String> {
        match self {
            Self::Text => {
                Err(format!("{backend} cannot take an attachment; choose another --backend"))
            }
            Self::Images if is_pdf => Err(format!(
                "{backend} takes images, but no PDF; convert it, or use claude, opencode or api"
            )),
            _ => Ok(()),
        }
    }
}

impl Media {
    /// With a `project`, the file must be in that.
    pub(crate) fn read_in(path: &Path, project: Option<&Path>) -> Result<Self, String> {
        let wrong =
            |why: &dyn std::fmt::Display| format!("cannot attach {}: {why}", path.display());
        if project.is_some_and(|root| !files::real(path).starts_with(root)) {
            return Err(wrong(&"it is outside the project; name it yourself, with --attach"));
        }
        let bytes = files::read_bytes(path, MAX_ATTACHED_BYTES).map_err(|error| wrong(&error))?;
        let other =
            "it is no PNG, JPEG, GIF, WebP or PDF; pipe text in, or name its file in the task";
        Self::of(path, &bytes).ok_or_else(|| wrong(&other))?.map_err(|why| wrong(&why))
    }

    pub(super) fn is_image(start: &[u8]) -> bool {
        infer::get(start).is_some_and(|kind| IMAGES.contains(&kind.mime_type()))
    }

    /// `None` for a kind that no model takes.
    pub(super) fn of(path: &Path, bytes: &[u8]) -> Option<Result<Self, String>> {
        let kind = infer::get(bytes).filter(|it| it.mime_type() == PDF || Self::is_image(bytes))?;
        if kind.mime_type() != PDF && bytes.len() > MAX_IMAGE_BYTES {
            let limit = MAX_IMAGE_BYTES / MIB;
            return Some(Err(format!("an image may have {limit} MiB; scale it down")));
        }
        let stem = slug(&path.file_stem().unwrap_or_default().to_string_lossy());
        Some(Ok(Self {
            name: format!("{stem}.{}", kind.extension()),
            mime: kind.mime_type().to_owned(),
            data: BASE64_STANDARD.encode(bytes),
        }))
    }

    pub(crate) fn is_pdf(&self) -> bool {
        self.mime == PDF
    }

    pub(crate) fn len(&self) -> usize {
        self.data.len() / 4 * 3
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(&self.data).unwrap_or_default()
    }

    pub(super) fn url(&self) -> String {
        format!("data:{};base64,{}", self.mime, self.data)
    }

    /// In Anthropic's form, which Claude Code takes too.
    pub(super) fn block(&self) -> serde_json::Value {
        let source =
            serde_json::json!({"type": "base64", "media_type": self.mime, "data": self.data});
        serde_json::json!({"type": if self.is_pdf() { "document" } else { "image" }, "source": source})
    }

    /// About how many bytes of text would take as many tokens. Providers scale an image down.
    pub(super) fn weight(&self) -> usize {
        if self.is_pdf() { self.len() / 10 } else { 5000 }
    }
}
