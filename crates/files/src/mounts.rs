//! From a location to the place that holds it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use object_store::ObjectStore;
use parking_lot::Mutex;

use crate::error::At;
use crate::store::{self, Store, real_path};
use crate::{Error, Location, Result};

/// The only folder of the home that locations may use.
const FILES: &str = "files";
/// Where the managed tables are, unless the home says otherwise.
const TABLES: &str = "data";

/// The file systems that a home can reach.
#[derive(Clone, Debug)]
pub struct Mounts {
    home: PathBuf,
    /// The home, and wherever its entries are linked to.
    own_data: Vec<PathBuf>,
    /// Each prefix with its place, a `file://`, `s3://` or `hdfs://` location.
    table: BTreeMap<Location, Location>,
    /// The place of the managed tables. Without one, there is no home, and every location is its own place.
    tables: Option<Location>,
    /// By file system, made on first use.
    stores: Arc<Mutex<HashMap<String, Arc<dyn Store>>>>,
    pub(crate) host: HostAccess,
}

/// Whether `file://` and local paths may be used, and where relative ones start.
#[derive(Clone, Debug, PartialEq)]
pub enum HostAccess {
    Denied,
    AsProcess,
    /// For another process, with this working folder.
    From(PathBuf),
}

impl Mounts {
    /// `mounts` is the `[mounts]` table of `lakemill.toml`. No server is contacted yet.
    pub fn new(home: &Path, mounts: &BTreeMap<String, String>) -> Result<Self> {
        let given = Location::local(home)?;
        let home = std::path::absolute(home).and_then(|home| real_path(&home)).at(&given)?;
        let home_place = Location::local(&home)?;
        let host = Location::root_of("file://");
        let mut table = BTreeMap::from([(Location::root_of(""), home_place.child(FILES)), (host.clone(), host)]);
        for (prefix, target) in mounts {
            let invalid = |error: Error| Error::InvalidMount { prefix: prefix.clone(), reason: error.to_string() };
            let place = parse_target(&home_place, target).map_err(invalid)?;
            table.insert(without_default_scheme(&Location::parse(prefix).map_err(invalid)?), place);
        }
        Ok(Self {
            own_data: own_data(&home).at(&given)?,
            home,
            table,
            tables: Some(home_place.child(TABLES)),
            stores: Arc::default(),
            host: HostAccess::AsProcess,
        })
    }

    /// For a worker, which is given [places](Self::place) and knows no home.
    pub fn direct() -> Self {
        let (home, own_data, table, stores) = Default::default();
        Self { home, own_data, table, tables: None, stores, host: HostAccess::AsProcess }
    }

    /// The same, with this one's connections.
    pub fn as_direct(&self) -> Self {
        Self { stores: Arc::clone(&self.stores), ..Self::direct() }
    }

    /// Whether workers are expected to find it in the same place. Mounts are shared, and so is a home with tables.
    pub fn is_shared(&self, location: &Location) -> bool {
        let is_in_home = |place: &Location| place.on_host().is_some_and(|path| path.starts_with(&self.home));
        self.place(location).is_ok_and(|place| match is_in_home(&place) {
            true => is_in_home(&self.tables()),
            false => location.scheme() != "file" || place.relative_to(&self.tables()).is_some(),
        })
    }

    /// Keeps the managed tables in a folder, or under an `s3://` or `hdfs://` URL.
    pub fn with_tables_at(mut self, target: &str) -> Result<Self> {
        let place = parse_target(&Location::local(&self.home)?, target)?;
        self.table.insert(place.clone(), place.clone());
        Ok(Self { tables: Some(place), ..self })
    }

    /// The prefixes that are mounted outside the home, with their places.
    pub fn declared(&self) -> Vec<(Location, Location)> {
        let is_outside = |place: &Location| !place.on_host().is_some_and(|path| path.starts_with(&self.home));
        self.table
            .clone()
            .into_iter()
            .filter(|(prefix, place)| prefix.scheme() != "file" && is_outside(place))
            .collect()
    }

    /// A missing folder has no files, as in Hive. But if all that is mounted there is missing, a disk has gone.
    pub fn require_present(&self, location: &Location) -> Result<()> {
        let own = without_default_scheme(location);
        let mount = self.declared().into_iter().rfind(|(prefix, _)| own.relative_to(prefix).is_some());
        match mount.filter(|(_, place)| place.on_host().is_some_and(|folder| !folder.exists())) {
            Some((prefix, _)) => {
                Err(io::Error::other(format!("the folder that is mounted at {prefix} is missing"))).at(location)
            }
            None => Ok(()),
        }
    }

    pub fn tables(&self) -> Location {
        self.tables.clone().unwrap_or_else(|| Location::root_of(""))
    }

    pub fn with_host(&self, host: HostAccess) -> Self {
        Self { host, ..self.clone() }
    }

    /// A path on the host, or a `file:` location.
    pub fn local(&self, text: &str) -> Result<Location> {
        match &self.host {
            HostAccess::Denied => Err(Error::HostDenied(text.to_owned())),
            _ if text.is_empty() || text.starts_with("file:/") => Location::parse(text),
            HostAccess::AsProcess => Location::local(Path::new(text)),
            HostAccess::From(folder) => Location::local(&folder.join(text)),
        }
    }

    /// Refuses a location that is not mounted, or where writing could harm the home's own data.
    pub fn check(&self, location: &Location) -> Result<()> {
        let (place, tables) = (self.real_place(location)?, self.tables());
        let tables =
            tables.on_host().map_or(Ok(tables.clone()), |path| Location::local(&real_path(path).at(location)?))?;
        let is_in_home = |path: &Path| {
            let overlaps = |own: &PathBuf| path.starts_with(own) || own.starts_with(path);
            !path.starts_with(self.home.join(FILES)) && self.own_data.iter().any(overlaps)
        };
        if place.on_host().is_some_and(is_in_home)
            || place.relative_to(&tables).or(tables.relative_to(&place)).is_some()
        {
            return Err(Error::OwnData { location: location.clone(), home: self.home.display().to_string() });
        }
        Ok(())
    }

    /// The physical place, as a `file://`, `s3://` or `hdfs://` location: the same for all spellings of one folder.
    pub fn identity(&self, location: &Location) -> Result<String> {
        self.real_place(location).map(String::from)
    }

    /// The path on this machine, unless the location is on a server.
    pub fn host_path(&self, location: &Location) -> Result<Option<PathBuf>> {
        Ok(self.place(location)?.on_host().map(Path::to_owned))
    }

    /// The store and the key under which a file can be read. Pass the key on as it is, not as text.
    pub fn open(&self, location: &Location) -> Result<(Arc<dyn ObjectStore>, object_store::path::Path)> {
        let (store, place) = self.reach(location)?;
        Ok((store.objects(), store.key(place.path()).at(location)?))
    }

    pub(crate) fn reach(&self, location: &Location) -> Result<(Arc<dyn Store>, Location)> {
        let place = self.place(location)?;
        let mut stores = self.stores.lock();
        if let Some(store) = stores.get(place.file_system()) {
            return Ok((Arc::clone(store), place));
        }
        let store = store::connect(&place).at(location)?;
        stores.insert(place.file_system().to_owned(), Arc::clone(&store));
        Ok((store, place))
    }

    pub(crate) fn is_mount_point(&self, location: &Location) -> bool {
        self.table.contains_key(&without_default_scheme(location))
    }

    pub(crate) fn real_place(&self, location: &Location) -> Result<Location> {
        match self.real_host_path(location)? {
            Some(path) => Location::local(&path),
            None => self.place(location),
        }
    }

    fn real_host_path(&self, location: &Location) -> Result<Option<PathBuf>> {
        self.host_path(location)?.map(|path| real_path(&path)).transpose().at(location)
    }

    /// Where it is mounted, as a `file://`, `s3://` or `hdfs://` location.
    pub fn place(&self, location: &Location) -> Result<Location> {
        if self.tables.is_none() {
            return Ok(location.clone());
        }
        if location.scheme() == "file" && self.host == HostAccess::Denied {
            return Err(Error::HostDenied(location.to_string()));
        }
        let wanted = without_default_scheme(location);
        // A prefix sorts before its extensions, so the last match is the longest.
        let place = self.table.iter().rev().find_map(|(prefix, place)| Some(place.child(wanted.relative_to(prefix)?)));
        place.ok_or_else(|| Error::NotMounted {
            location: location.clone(),
            config: self.home.join("lakemill.toml").display().to_string(),
        })
    }
}

/// `hdfs:///x` names the cluster's default file system, as `/x` does.
fn without_default_scheme(location: &Location) -> Location {
    match location.file_system() {
        "hdfs://" => Location::root_of("").child(location.path()),
        _ => location.clone(),
    }
}

fn parse_target(home: &Location, text: &str) -> Result<Location> {
    let target = home.resolve(text)?;
    let file_system = match (target.scheme(), target.authority()) {
        ("" | "file", _) => "file://".to_owned(),
        ("s3" | "s3a" | "s3n" | "hdfs", "") => return Err(Error::invalid(text, "it names no bucket or NameNode")),
        ("s3" | "s3a" | "s3n", bucket) => format!("s3://{bucket}"),
        ("hdfs", _) => return Ok(target),
        _ => return Err(Error::invalid(text, "it must be a folder, an s3:// URL or an hdfs:// URL")),
    };
    Ok(Location::root_of(&file_system).child(target.path()))
}

fn own_data(home: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = vec![home.to_owned()];
    for entry in store::if_present(fs::read_dir(home))?.into_iter().flatten() {
        let entry = entry?;
        if entry.file_name() != FILES && entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
            paths.push(real_path(&entry.path())?);
        }
    }
    Ok(paths)
}

#[cfg(test)]
pub(crate) mod tests {
    use std::os::unix::fs::symlink;

    use tempfile::TempDir;

    use super::*;

    /// A scratch folder that holds `home/`, with `@` standing for that folder in all text.
    pub(crate) struct Scratch {
        folder: TempDir,
    }

    impl Scratch {
        pub(crate) fn with_files(files: &[(&str, &str)]) -> Self {
            let scratch = Self { folder: TempDir::new().unwrap() };
            for (name, content) in files {
                fs::create_dir_all(scratch.path(name).parent().unwrap()).unwrap();
                fs::write(scratch.path(name), content).unwrap();
            }
            scratch
        }

        pub(crate) fn path(&self, name: &str) -> PathBuf {
            self.folder.path().canonicalize().unwrap().join(name)
        }

        pub(crate) fn expand(&self, text: &str) -> String {
            text.replace("@/", self.path("").to_str().unwrap())
        }

        pub(crate) fn location(&self, text: &str) -> Location {
            Location::parse(&self.expand(text)).unwrap()
        }

        pub(crate) fn mounts(&self, table: &[(&str, &str)]) -> Result<Mounts> {
            let table = table.iter().map(|(prefix, target)| (prefix.to_string(), self.expand(target))).collect();
            Mounts::new(&self.path("home"), &table)
        }
    }

    #[test]
    fn the_longest_prefix_wins() {
        let scratch = Scratch::with_files(&[("lake/a", "")]);
        symlink(scratch.path("lake"), scratch.path("link")).unwrap();
        let table = [("hdfs://nn:9000", "@/lake"), ("hdfs://nn:9000/cold/", "s3a://b/p"), ("/raw", "hdfs://real:1")];
        let mounts = scratch.mounts(&table).unwrap();
        for (text, place) in [
            ("w/x", "file://@/home/files/w/x"),
            ("hdfs:///w/x", "file://@/home/files/w/x"),
            ("hdfs:///raw/x", "hdfs://real:1/x"),
            ("hdfs://nn:9000/cold/x", "s3://b/p/x"),
            ("hdfs://nn:9000/colder", "file://@/lake/colder"),
            ("hdfs://nn:9000/cold/../x", "file://@/lake/x"),
            ("file://@/link/new/x", "file://@/lake/new/x"),
        ] {
            assert_eq!(mounts.identity(&scratch.location(text)).unwrap(), scratch.expand(place));
        }
        let redirected = scratch.mounts(&[("/", "../lake")]).unwrap();
        assert_eq!(redirected.host_path(&scratch.location("hdfs:///a")).unwrap(), Some(scratch.path("lake/a")));
    }

    #[test]
    fn mistakes_say_what_to_write() {
        let scratch = Scratch::with_files(&[]);
        let mounts = scratch.mounts(&[("hdfs://nn:9000", "@/lake")]).unwrap();
        let message = mounts.check(&scratch.location("hdfs://nn:90001/x")).unwrap_err().to_string();
        assert!(message.contains("[mounts]\n\"hdfs://nn:90001\" = \"hdfs://nn:90001\""), "{message}");
        for target in ["ftp://h/x", "s3:///x", ""] {
            std::assert_matches!(scratch.mounts(&[("/", target)]), Err(Error::InvalidMount { .. }), "{target}");
        }
    }

    #[test]
    fn the_homes_own_data_is_refused() {
        let scratch = Scratch::with_files(&[("home/files/a", ""), ("home/runs/a", ""), ("disk/warehouse/a", "")]);
        for (target, link) in
            [("disk/warehouse", "home/warehouse"), ("home/runs", "home/files/link"), ("home/later", "home/files/early")]
        {
            symlink(scratch.path(target), scratch.path(link)).unwrap();
        }
        let mounts = scratch.mounts(&[("hdfs://nn", "@/")]).unwrap();
        for text in ["/", "/warehouse/x", "file://@/home/files/x", "file://@/home2", "hdfs://nn/disk/other"] {
            mounts.check(&scratch.location(text)).unwrap();
        }
        for text in ["file:///", "hdfs://nn", "file://@/home/files2", "/link/x", "/early/x", "file://@/disk"] {
            std::assert_matches!(mounts.check(&scratch.location(text)), Err(Error::OwnData { .. }), "{text}");
        }
    }
}
