//! Finds a git repository's root as git does, without the cost of starting git.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::files::{self, MIB};

/// The nearest root at or above `folder`. Like git, it does not look beyond the file system.
pub(crate) fn root_of(folder: &Path) -> Option<&Path> {
    let device = |folder: &Path| folder.metadata().ok().map(|metadata| metadata.dev());
    let own = device(folder);
    folder.ancestors().take_while(|above| device(above) == own).find(|above| is_root(above))
}

/// A mere folder called `.git`, as some sandboxes leave behind, makes no repository.
pub(crate) fn is_root(folder: &Path) -> bool {
    let git = folder.join(".git");
    if git.is_file() {
        return files::read_bytes(&git, MIB).is_ok_and(|text| text.starts_with(b"gitdir: "));
    }
    git.join("HEAD").symlink_metadata().is_ok()
        && (git.join("commondir").is_file()
            || git.join("objects").is_dir() && git.join("refs").is_dir())
}
