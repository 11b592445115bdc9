//! The shape of `src/`: folders import one way, and no files import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree, Visibility};

use crate::support::{files_below, repository};

/// Each may import those before it.
const FOLDERS: &str = "support process config agent model mcp workspace backend sync setup input \
    resolve store cache engine report app cli";

/// From the crate's root.
type Path = Vec<String>;

#[derive(Default)]
struct File {
    module: Path,
    named: Vec<Path>,
    /// What it only passes on, by name.
    exports: BTreeMap<String, Path>,
}

impl File {
    fn absolute(&self, written: Path) -> Path {
        let mut path = self.module.clone();
        for part in written {
            match part.as_str() {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" => {}
                _ => path.push(part),
            }
        }
        path
    }
}

fn leaves(tree: &UseTree, prefix: &[String]) -> Vec<Path> {
    let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => leaves(&path.tree, &with(&path.ident)),
        UseTree::Group(group) => group.items.iter().flat_map(|item| leaves(item, prefix)).collect(),
        UseTree::Name(name) => vec![with(&name.ident)],
        UseTree::Rename(rename) => vec![with(&rename.ident)],
        UseTree::Glob(_) => vec![prefix.to_vec()],
    }
}

impl Visit<'_> for File {
    fn visit_item_use(&mut self, item: &ItemUse) {
        for written in leaves(&item.tree, &[]) {
            let path = self.absolute(written);
            match item.vis {
                Visibility::Inherited => self.named.push(path),
                _ => drop(self.exports.insert(path.last().unwrap().clone(), path)),
            }
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let written: Path = path.segments.iter().map(|part| part.ident.to_string()).collect();
        if let [first, rest @ ..] = &written[..]
            && !rest.is_empty()
        {
            let imported = self.named.iter().find(|path| path.last() == Some(first));
            let whole = imported.map(|start| [start, rest].concat());
            self.named.push(whole.unwrap_or_else(|| self.absolute(written)));
        }
        visit::visit_path(self, path);
    }

    // The only modules within a file are its tests.
    fn visit_item_mod(&mut self, _: &ItemMod) {}
}

/// Each file, with the files that define what it names.
fn imports() -> BTreeMap<Path, BTreeSet<Path>> {
    let root = repository("src");
    let mut files = BTreeMap::new();
    for path in files_below(&root) {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
        let Some(name) =
            name.strip_suffix(".rs").filter(|name| name.contains('/') && !name.contains("tests"))
        else {
            continue;
        };
        let module: Path = name.trim_end_matches("/mod").split('/').map(str::to_owned).collect();
        let mut file = File { module: module.clone(), ..File::default() };
        file.visit_file(&syn::parse_file(&std::fs::read_to_string(&path).unwrap()).unwrap());
        files.insert(module, file);
    }
    let others = |file: &File| {
        let homes = file.named.iter().filter_map(|path| home(&files, path));
        homes.filter(|home| *home != file.module).collect()
    };
    files.values().map(|file| (file.module.clone(), others(file))).collect()
}

fn home(files: &BTreeMap<Path, File>, path: &[String]) -> Option<Path> {
    let file = (1..=path.len()).rev().find_map(|length| files.get(&path[..length]))?;
    match file.exports.get(path.get(file.module.len())?) {
        Some(origin) if !path.starts_with(origin) => home(files, origin),
        _ => Some(file.module.clone()),
    }
}

#[test]
fn folders_import_one_way() {
    let rank = |path: &Path| {
        let rank = FOLDERS.split_whitespace().position(|folder| folder == path[0]);
        rank.unwrap_or_else(|| panic!("give {} its place in FOLDERS", path[0]))
    };
    for (file, others) in imports() {
        for other in others {
            assert!(rank(&other) <= rank(&file), "{file:?} imports {other:?}");
        }
    }
}

#[test]
fn no_files_import_each_other() {
    let mut left = imports();
    assert!(left.values().map(BTreeSet::len).sum::<usize>() > 500, "the imports were not found");
    // A file is in no circle if it imports nothing that is left, or nothing left imports it.
    while let Some(free) = left.iter().find_map(|(file, others)| {
        let imports = others.iter().any(|other| left.contains_key(other));
        (!imports || left.values().all(|others| !others.contains(file))).then(|| file.clone())
    }) {
        left.remove(&free);
    }
    assert!(left.is_empty(), "these import each other: {:?}", left.keys());
}
