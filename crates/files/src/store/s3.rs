//! S3 and its look-alikes. As in Hadoop's S3A, a folder is a prefix, kept while empty by a marker object `name/`.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;
use std::{env, io, iter};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as Key;
use object_store::{ClientOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutPayload, RetryConfig};

use super::contract::{Status, Store, if_present, literal_key, version_of};

/// The largest object that S3 copies in one request.
const MAX_COPY_BYTES: u64 = 5 << 30;

/// Each way to find credentials, as the variables that must all be set; with `=`, to that value. Given none of
/// them, the library would go looking for an instance metadata service.
const CREDENTIAL_SOURCES: &[&[&str]] = &[
    &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
    &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
    &["AWS_METADATA_ENDPOINT"],
    &["AWS_EC2_METADATA_DISABLED=false"],
    &["AWS_SKIP_SIGNATURE=true"],
];

#[derive(Debug)]
pub(super) struct Bucket {
    objects: Arc<AmazonS3>,
}

impl Bucket {
    pub(super) fn new(name: &str) -> io::Result<Self> {
        let variables: HashMap<_, _> = env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty())
            .collect();
        if !has_credentials(&variables) {
            return Err(io::Error::other(
                "no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY (or AWS_SKIP_SIGNATURE=true for \
                 a public bucket, or AWS_EC2_METADATA_DISABLED=false for the instance's role)",
            ));
        }
        // Plain HTTP is used only if the endpoint says so. The timeout covers a whole download.
        let options = ClientOptions::new().with_allow_http(true).with_timeout(Duration::from_secs(3600));
        let retry = RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(10), ..Default::default() };
        let mut builder = AmazonS3Builder::new().with_client_options(options).with_retry(retry);
        for (variable, value) in variables {
            if let Ok(setting) = variable.to_ascii_lowercase().parse() {
                builder = builder.with_config(setting, value);
            }
        }
        Ok(Self { objects: Arc::new(builder.with_bucket_name(name).build()?) })
    }

    async fn file(&self, key: &Key) -> io::Result<Option<Status>> {
        if key.is_root() {
            return Ok(None);
        }
        Ok(if_present(self.objects.head(key).await)?.as_ref().map(status))
    }

    async fn remove(&self, keys: Vec<Key>) -> io::Result<()> {
        self.objects.delete_stream(stream::iter(keys).map(Ok).boxed()).try_collect::<Vec<_>>().await?;
        Ok(())
    }
}

#[async_trait]
impl Store for Bucket {
    fn objects(&self) -> Arc<dyn ObjectStore> {
        self.objects.clone()
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<(String, Status)>> {
        let folder = literal_key(folder)?;
        let listing = self.objects.list_with_delimiter(Some(&folder)).await?;
        let folders = listing.common_prefixes.iter().map(|key| (key, Status::FOLDER));
        let files = listing.objects.iter().map(|object| (&object.location, status(object)));
        let children = folders.chain(files).filter(|(key, _)| **key != folder);
        Ok(children.filter_map(|(key, status)| Some((key.filename()?.to_owned(), status))).collect())
    }

    async fn stat(&self, path: &str) -> io::Result<Option<Status>> {
        let key = literal_key(path)?;
        let file = self.file(&key).await?;
        // Some servers answer for a folder as for an empty object.
        if file.is_some_and(|file| file.size > 0) {
            return Ok(file);
        }
        let first = PaginatedListOptions { max_keys: Some(1), delimiter: Some("/".into()), ..Default::default() };
        let inside = self.objects.list_paginated(Some(marker(&key).as_ref()), first).await?.result;
        let is_folder = key.is_root() || !inside.objects.is_empty() || !inside.common_prefixes.is_empty();
        Ok(if is_folder { Some(Status::FOLDER) } else { file })
    }

    async fn create_folder(&self, folder: &str) -> io::Result<()> {
        let key = literal_key(folder)?;
        if !key.is_root() {
            self.objects.put(&marker(&key), PutPayload::new()).await?;
        }
        Ok(())
    }

    async fn try_rename(&self, from: &str, to: &str) -> io::Result<bool> {
        let is_copied = self.try_copy(from, to).await?;
        if is_copied {
            self.remove_file(from).await?;
        }
        Ok(is_copied)
    }

    async fn try_copy(&self, from: &str, to: &str) -> io::Result<bool> {
        let from = literal_key(from)?;
        if !self.file(&from).await?.is_some_and(|file| (1..=MAX_COPY_BYTES).contains(&file.size)) {
            return Ok(false);
        }
        self.objects.copy(&from, &literal_key(to)?).await?;
        Ok(true)
    }

    async fn remove_file(&self, file: &str) -> io::Result<()> {
        self.remove(vec![literal_key(file)?]).await
    }

    async fn remove_empty_folder(&self, folder: &str) -> io::Result<()> {
        if self.list(folder).await?.is_empty() {
            self.remove(vec![marker(&literal_key(folder)?)]).await?;
        }
        Ok(())
    }

    async fn remove_tree(&self, path: &str) -> io::Result<()> {
        let top = literal_key(path)?;
        let objects: Vec<_> = self.objects.list(Some(&top)).try_collect().await?;
        // A listing drops a marker's slash, so any empty object may be one.
        let empty = objects.iter().filter(|object| object.size == 0).map(|object| object.location.clone());
        let parents = objects.iter().flat_map(|object| iter::successors(object.location.parent(), Key::parent));
        let mut folders: BTreeSet<_> = empty.chain(parents).filter(|key| key.prefix_matches(&top)).collect();
        folders.insert(top.clone());
        let files = objects.into_iter().map(|object| object.location).chain([top]);
        self.remove(files.filter(|key| !key.is_root()).collect()).await?;
        self.remove(folders.iter().rev().filter(|key| !key.is_root()).map(marker).collect()).await
    }
}

fn has_credentials(variables: &HashMap<String, String>) -> bool {
    let is_set = |wanted: &&str| match wanted.split_once('=') {
        Some((name, wanted)) => variables.get(name).is_some_and(|value| value.eq_ignore_ascii_case(wanted)),
        None => variables.contains_key(*wanted),
    };
    CREDENTIAL_SOURCES.iter().any(|source| source.iter().all(is_set))
}

fn marker(folder: &Key) -> Key {
    folder.clone().join("")
}

fn status(object: &ObjectMeta) -> Status {
    // Some servers list milliseconds but give whole seconds for a single object, and the two must agree.
    let modified = object.last_modified.timestamp() * 1000;
    Status { is_folder: false, size: object.size, modified, version: version_of((modified, &object.e_tag)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_keeps_its_slash() {
        assert_eq!(marker(&literal_key("/t/dt=a%2Fb").unwrap()).as_ref(), "t/dt=a%2Fb/");
    }

    #[test]
    fn credentials_must_be_asked_for() {
        for (variables, expected) in [
            ("AWS_REGION=eu-west-1", false),
            ("AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b", true),
            ("AWS_ROLE_ARN=a", false),
            ("AWS_SKIP_SIGNATURE=false AWS_EC2_METADATA_DISABLED=true", false),
            ("AWS_EC2_METADATA_DISABLED=False", true),
        ] {
            let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            let parsed = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
            assert_eq!(has_credentials(&parsed), expected, "{variables}");
        }
    }
}
