//! Reading files as people save them, and writing files without risk to the old content.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::str::Utf8Chunk;

use anyhow::{Context, Result};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::fault::faults;

pub(crate) const MIB: usize = 1 << 20;

/// Reads to the end, refusing more than `limit` bytes.
pub(crate) fn read_limited(reader: impl Read, size_hint: u64, limit: usize) -> io::Result<Vec<u8>> {
    let too_large = || {
        let message = format!("it is larger than the limit of {} MiB", limit / MIB);
        io::Error::new(io::ErrorKind::FileTooLarge, message)
    };
    if size_hint > limit as u64 {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size_hint as usize + 1);
    reader.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit { Err(too_large()) } else { Ok(bytes) }
}

/// Reads a file that we came upon. It must be a regular one, since a pipe could block for ever.
pub(crate) fn read_bytes(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let found = file.metadata()?;
    tracing::debug!(?path, bytes = found.len(), "reading");
    // A link to `/dev/null` is a common way to switch a file off.
    let is_null = || fs::canonicalize(path).is_ok_and(|real| real == Path::new("/dev/null"));
    if !found.is_file() && !found.is_dir() && !is_null() {
        return Err(io::Error::other("it is a pipe or a device; put a regular file in its place"));
    }
    read_limited(file, found.len(), limit)
}

pub(crate) fn read_text(path: &Path, limit: usize) -> Result<String> {
    read_bytes(path, limit).map(decode).with_context(|| format!("cannot read {}", path.display()))
}

/// Reads a file that the user named, which may be a pipe, as `<(command)` is.
pub(crate) fn read_named_bytes(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    tracing::debug!(?path, bytes = size, "reading");
    read_limited(file, size, limit)
}

pub(crate) fn read_named(path: &Path, limit: usize) -> Result<String> {
    read_named_bytes(path, limit)
        .map(decode)
        .with_context(|| format!("cannot read {}", path.display()))
}

/// Like [`read_text`], with `None` for a file that does not exist.
pub(crate) fn read_optional(path: &Path, limit: usize) -> Result<Option<String>> {
    match read_bytes(path, limit) {
        Err(error) if is_absent(&error) => Ok(None),
        read => {
            read.map(decode).map(Some).with_context(|| format!("cannot read {}", path.display()))
        }
    }
}

pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

pub(crate) fn decode(bytes: Vec<u8>) -> String {
    let convert = |bytes: &[u8]| encoding_of(bytes, usize::MAX).decode(bytes).0.into_owned();
    if encoding_by_start(&bytes).is_some() {
        return convert(&bytes);
    }
    String::from_utf8(bytes).unwrap_or_else(|error| convert(error.as_bytes()))
}

/// What a byte order mark says, or the zeros of UTF-16 without one.
pub(crate) fn encoding_by_start(bytes: &[u8]) -> Option<&'static Encoding> {
    let unmarked = match bytes {
        [1..=127, 0, 1..=127, 0, ..] => Some(UTF_16LE),
        [0, 1..=127, 0, 1..=127, ..] => Some(UTF_16BE),
        _ => None,
    };
    Encoding::for_bom(bytes).map(|(marked, _)| marked).or(unmarked)
}

/// By byte order mark, else UTF-16 or UTF-8, else the likeliest older encoding. That guess is
/// slow, and looks at `patience` bytes from the first one that is no UTF-8.
pub(crate) fn encoding_of(bytes: &[u8], patience: usize) -> &'static Encoding {
    if let Some(encoding) = encoding_by_start(bytes) {
        return encoding;
    }
    let Err(error) = str::from_utf8(bytes) else { return UTF_8 };
    let sample = &bytes[..bytes.len().min(error.valid_up_to().saturating_add(patience))];
    // Older encodings seldom spell a character of UTF-8 by chance, so this is UTF-8 with stray bytes.
    let balance = |chunk: Utf8Chunk<'_>| {
        let valid = chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        (valid, usize::from(!chunk.invalid().is_empty()))
    };
    let (valid, stray) =
        sample.utf8_chunks().map(balance).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
    if valid >= stray {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, sample.len() == bytes.len());
    // A Western domain as the hint makes Windows-1252 win where a text says little, as `£5` does.
    detector.guess(Some(b"fr"), Utf8Detection::Deny)
}

/// Replaces `path` in one step. An existing file keeps its mode, and a symlink its target.
pub(crate) fn write_atomic(path: &Path, content: &[u8]) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new()
        .prefix(PARTIAL_PREFIX)
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    if let Ok(existing) = fs::metadata(&path) {
        file.as_file().set_permissions(existing.permissions())?;
    }
    file.as_file_mut().write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}

/// How the file that [`write_atomic`] has not yet moved into place is named.
pub(crate) const PARTIAL_PREFIX: &str = ".subagent-partial-";

/// [`write_atomic`] with an error that names the file and the way out.
pub(crate) fn save(path: &Path, content: &[u8]) -> Result<()> {
    write_atomic(path, content).map_err(|error| write_error(path, &error))
}

pub(crate) fn write_error(path: &Path, error: &io::Error) -> anyhow::Error {
    use io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    let path = path.to_owned();
    match error.kind() {
        PermissionDenied => WriteFault::Denied { path },
        ReadOnlyFilesystem => WriteFault::ReadOnly { path },
        StorageFull | QuotaExceeded => WriteFault::Full { path },
        _ => WriteFault::Other { path, error: error.to_string() },
    }
    .into()
}

faults!(
    enum WriteFault {
        #[cause("cannot write {path}: permission denied")]
        #[hint("check the folder's owner and mode")]
        Denied { path: PathBuf },
        #[cause("cannot write {path}: the file system is read-only")]
        #[hint("choose another place")]
        ReadOnly { path: PathBuf },
        #[cause("cannot write {path}: the disk is full")]
        #[hint("free some space and try again")]
        Full { path: PathBuf },
        #[cause("cannot write {path}: {error}")]
        Other { path: PathBuf, error: String },
    }
);

/// The entries of a folder, sorted. A missing folder is empty.
pub(crate) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot read {}", folder.display()))?,
    };
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

/// Where a path really leads. Its last parts need not exist.
pub(crate) fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let through =
        |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    path.ancestors().find_map(through).as_ref().unwrap_or(&path).components().collect()
}

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// Deletes a file, and says whether there was one.
pub(crate) fn remove(path: &Path) -> Result<bool> {
    match fs::remove_file(path) {
        Ok(()) => Ok(true),
        Err(error) if is_absent(&error) => Ok(false),
        Err(error) => Err(write_error(path, &error)),
    }
}

/// Removes whatever is at `path`, also where a folder has been made read-only.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;

    let open_up = |folder: &Path| fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            let mut folders = vec![path.to_owned()];
            while let Some(folder) = folders.pop() {
                open_up(&folder)?;
                let entries = fs::read_dir(folder)?.flatten();
                let inner =
                    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
                folders.extend(inner.map(|entry| entry.path()));
            }
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    }
}

/// Copies a file, or the files and folders below a folder, to a path where there is nothing.
/// `copy` gives each file's new content, or `None` to leave it out.
pub(crate) fn copy_tree(
    from: &Path,
    to: &Path,
    copy: &impl Fn(&Path, Vec<u8>) -> Option<Vec<u8>>,
) -> io::Result<()> {
    let kind = from.symlink_metadata()?.file_type();
    if kind.is_dir() {
        fs::DirBuilder::new().mode(0o700).create(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy_tree(&from.join(&name), &to.join(&name), copy)?;
        }
    } else if kind.is_file()
        && let Some(content) = copy(from, fs::read(from)?)
    {
        File::options().write(true).create_new(true).mode(0o600).open(to)?.write_all(&content)?;
    }
    Ok(())
}

/// Makes a folder and those above it, for their owner alone.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}
