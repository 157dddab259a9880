//! Passwords at rest. The key is a file apart from the metastore, so a copy of that alone gives none away.

use std::io::Write;
use std::path::Path;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::error::Unspecified;
use ring::rand::{SystemRandom, generate};

use crate::{Error, Result};

const KEY_FILE: &str = "secret.key";

pub struct Key(LessSafeKey);

impl From<Unspecified> for Error {
    fn from(_: Unspecified) -> Self {
        Self(format!("the stored password does not open with the home's {KEY_FILE}; set it again"))
    }
}

impl Key {
    /// Made on first use, readable by its owner alone.
    pub fn of_home(home: &Path) -> Result<Self> {
        let path = home.join(KEY_FILE);
        if !path.exists() {
            let mut fresh = tempfile::NamedTempFile::new_in(home)?;
            fresh.write_all(&generate::<[u8; 32]>(&SystemRandom::new())?.expose())?;
            fresh.as_file().sync_all()?;
            // If another process came first, its key is read.
            fresh.persist_noclobber(&path).ok();
            std::fs::File::open(home)?.sync_all()?;
        }
        Ok(Self(LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &std::fs::read(path)?)?)))
    }

    pub fn seal(&self, password: &str) -> Result<Vec<u8>> {
        let (nonce, mut sealed) =
            (generate::<[u8; NONCE_LEN]>(&SystemRandom::new())?.expose(), password.as_bytes().to_vec());
        self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed)?;
        Ok([&nonce[..], &sealed].concat())
    }

    pub fn open(&self, mut sealed: Vec<u8>) -> Result<String> {
        let (nonce, rest) = sealed.split_at_mut_checked(NONCE_LEN).ok_or(Unspecified)?;
        let password = self.0.open_in_place(Nonce::try_assume_unique_for_key(nonce)?, Aad::empty(), rest)?;
        Ok(String::from_utf8_lossy(password).into_owned())
    }
}
