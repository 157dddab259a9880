//! Workspace objects from and to plain files.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use lakemill_metastore::objects::{Object, ObjectKind};
use lakemill_types::fold;

use crate::validate::Within;
use crate::{Error, Result, fail, ipynb};

pub(crate) const MAX_FILE_BYTES: u64 = 16 << 20;

fn extensions(kind: ObjectKind) -> &'static [&'static str] {
    if kind == ObjectKind::Worksheet { &["sql", "hql"] } else { &["yaml", "yml"] }
}

pub(crate) fn file_name(object: &Object) -> String {
    format!("{}s/{}.{}", object.kind, object.name, extensions(object.kind)[0])
}

fn at(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    |source| Error::File { path: path.to_owned(), source }
}

fn visible_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let mut paths: Vec<_> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(at(folder))?;
    paths.retain(|path: &PathBuf| !path.file_name().unwrap_or_default().to_string_lossy().starts_with('.'));
    paths.sort();
    Ok(paths)
}

pub fn read_folder(folder: &Path) -> Result<Vec<Object>> {
    fs::read_dir(folder).map_err(at(folder))?;
    let (mut objects, mut names) = (Vec::new(), HashSet::new());
    for kind in ObjectKind::ALL {
        for path in visible_entries(&folder.join(format!("{kind}s")))? {
            let (name, extension) =
                (path.file_stem().unwrap_or_default().to_string_lossy(), path.extension().unwrap_or_default());
            let is_jupyter = kind == ObjectKind::Notebook && extension.eq_ignore_ascii_case("ipynb");
            if !path.is_file()
                || !is_jupyter && !extensions(kind).iter().any(|known| extension.eq_ignore_ascii_case(known))
            {
                fail!("{}: a {kind} is a file named NAME.{}", path.display(), extensions(kind)[0]);
            }
            if !names.insert((kind, fold(&name))) {
                fail!("{}: another file defines the {kind} `{name}` too", path.display());
            }
            if fs::metadata(&path).map_err(at(&path))?.len() > MAX_FILE_BYTES {
                fail!("{}: a {kind} may be at most {} MB long", path.display(), MAX_FILE_BYTES >> 20);
            }
            let text = fs::read_to_string(&path).map_err(at(&path))?;
            let text = if is_jupyter { ipynb::import(&text).within(path.display())? } else { text };
            objects.push(Object { kind, name: name.into_owned(), text });
        }
    }
    if objects.is_empty() {
        fail!(
            "{} has no files in worksheets/, notebooks/, flows/, workflows/, dashboards/, connections/ or clusters/",
            folder.display()
        );
    }
    Ok(objects)
}

pub fn write_folder(folder: &Path, objects: &[Object]) -> Result<()> {
    objects.iter().try_for_each(|object| {
        let usual = folder.join(file_name(object));
        let mut spellings = extensions(object.kind).iter().map(|extension| usual.with_extension(extension));
        let path = spellings.find(|path| path.exists()).unwrap_or(usual.clone());
        fs::create_dir_all(folder.join(format!("{}s", object.kind)))
            .and_then(|()| fs::write(&path, &object.text))
            .map_err(at(&path))
    })
}
