//! Locations as users write them.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A normalized location: `/warehouse/x`, `hdfs://host:9000/x`, `hdfs:///x`, `s3a://bucket/x` or `file:///x`.
///
/// It is not a URL: nothing is percent-decoded, and `#` and `?` are ordinary characters. Its path has no empty, `.`
/// or `..` segment, so it cannot lead out of the folder it is mounted on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Location {
    text: String,
    /// Where the path's first `/` is in `text`.
    path_start: usize,
}

impl Location {
    /// A relative location lies under `/`.
    pub fn parse(text: &str) -> Result<Self> {
        Self::root_of("").resolve(text)
    }

    /// A path on the host, relative to the working directory unless absolute.
    pub fn local(path: &Path) -> Result<Self> {
        let absolute = std::path::absolute(path).map_err(|cause| Error::invalid(path.display(), cause))?;
        let text = absolute.to_str().ok_or_else(|| Error::invalid(path.display(), "it is not UTF-8"))?;
        Self::parse(&format!("file://{text}"))
    }

    /// `text` taken relative to this folder, unless it is absolute.
    pub fn resolve(&self, text: &str) -> Result<Self> {
        if text.is_empty() {
            return Err(Error::invalid(text, "it is empty"));
        }
        if text.contains(|c: char| c.is_ascii_control()) {
            return Err(Error::invalid(text.escape_debug(), "it holds a control character"));
        }
        let (mut location, path) = match split_file_system(text)? {
            Some((file_system, path)) => (Self::root_of(&file_system), path),
            None if text.starts_with('/') => (Self::root_of(""), text),
            None => (self.clone(), text),
        };
        for segment in segments(path) {
            if segment == ".." {
                location = location.parent().ok_or_else(|| Error::invalid(text, "'..' leads above the root"))?;
            } else {
                location.push(segment);
            }
        }
        Ok(location)
    }

    /// The location `name` inside this folder. `name` may hold `/`; its `..` segments are left out.
    pub fn child(&self, name: &str) -> Self {
        let mut child = self.clone();
        segments(name).filter(|segment| *segment != "..").for_each(|segment| child.push(segment));
        child
    }

    pub fn parent(&self) -> Option<Self> {
        let slash = self.text.rfind('/').filter(|_| !self.is_root())?;
        Some(Self { text: self.text[..slash.max(self.path_start + 1)].to_owned(), path_start: self.path_start })
    }

    /// The last segment; empty for a root.
    pub fn name(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    /// Whether Hive and Spark skip it when they read a folder.
    pub fn is_hidden(&self) -> bool {
        self.name().starts_with(['.', '_'])
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// In lower case; empty if there is none.
    pub fn scheme(&self) -> &str {
        self.file_system().split_once(':').map_or("", |(scheme, _)| scheme)
    }

    /// The path from `folder` down to here: empty for the folder itself, `None` for anything outside it.
    pub fn relative_to(&self, folder: &Self) -> Option<&str> {
        let rest = self.text.strip_prefix(&folder.text)?;
        if rest.is_empty() || folder.is_root() { Some(rest) } else { rest.strip_prefix('/') }
    }

    /// The path, of a `file://` location.
    pub fn on_host(&self) -> Option<&Path> {
        (self.scheme() == "file").then(|| Path::new(self.path()))
    }

    /// `scheme://authority`; empty if there is no scheme.
    pub fn file_system(&self) -> &str {
        &self.text[..self.path_start]
    }

    pub(crate) fn authority(&self) -> &str {
        self.file_system().split_once("://").map_or("", |(_, authority)| authority)
    }

    /// Starts with `/`.
    pub(crate) fn path(&self) -> &str {
        &self.text[self.path_start..]
    }

    pub(crate) fn root_of(file_system: &str) -> Self {
        Self { text: format!("{file_system}/"), path_start: file_system.len() }
    }

    fn is_root(&self) -> bool {
        self.path() == "/"
    }

    fn push(&mut self, segment: &str) {
        if !self.is_root() {
            self.text.push('/');
        }
        self.text.push_str(segment);
    }
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|segment| !matches!(*segment, "" | "."))
}

/// Splits `scheme://authority/path` or `scheme:/path` into its normalized file system and its path.
fn split_file_system(text: &str) -> Result<Option<(String, &str)>> {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let Some((scheme, rest)) = text.split_once(":/").filter(|(scheme, _)| is_scheme(scheme)) else {
        return Ok(None);
    };
    let (authority, path) = match rest.strip_prefix('/') {
        Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
        None => ("", rest),
    };
    match format!("{scheme}://{authority}").to_ascii_lowercase() {
        host if host == "file://" || host == "file://localhost" => Ok(Some(("file://".to_owned(), path))),
        other if other.starts_with("file:") => Err(Error::invalid(text, "a host path starts with file:///")),
        file_system => Ok(Some((file_system, path))),
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(formatter)
    }
}

impl TryFrom<String> for Location {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Self::parse(&text)
    }
}

impl From<Location> for String {
    fn from(location: Location) -> Self {
        location.text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn resolves_text_against_a_folder() {
        let folder = Location::parse("hdfs://nn:9000/logs/app/").unwrap();
        for (text, expected) in [
            ("20250301/2", "hdfs://nn:9000/logs/app/20250301/2"),
            ("../web/./", "hdfs://nn:9000/logs/web"),
            ("../..", "hdfs://nn:9000/"),
            ("dt=a%2Fb/城市 #1?", "hdfs://nn:9000/logs/app/dt=a%2Fb/城市 #1?"),
            ("t=08:/x", "hdfs://nn:9000/logs/app/t=08:/x"),
            ("//a//B/", "/a/B"),
            ("HDFS://NN2:8020", "hdfs://nn2:8020/"),
            ("hdfs:/x", "hdfs:///x"),
            ("file:/x", "file:///x"),
            ("file://localhost/x", "file:///x"),
            ("../../..", "invalid location '../../..': '..' leads above the root"),
            ("file://tmp/x", "invalid location 'file://tmp/x': a host path starts with file:///"),
            ("a\nb", "invalid location 'a\\nb': it holds a control character"),
            ("", "invalid location '': it is empty"),
        ] {
            assert_eq!(folder.resolve(text).map_or_else(|error| error.to_string(), String::from), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_child_stays_inside_and_reads_back(
            folder in "(|hdfs://|s3a://b)/(a|a/b)?",
            name in r"(\.\.|\.|/|a:|市|%2F| ){0,8}",
        ) {
            let folder = Location::parse(&folder).unwrap();
            let child = folder.child(&name);
            prop_assert_eq!(&folder.child(child.relative_to(&folder).unwrap()), &child);
            prop_assert_eq!(&Location::parse(child.as_str()).unwrap(), &child);
            if let Some(parent) = child.parent() {
                prop_assert_eq!(parent.child(child.name()), child);
            }
        }
    }
}
