//! Users, passwords and tokens.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use chrono::{TimeDelta, Utc};
use lakemill_metastore::Metastore;
use lakemill_metastore::users::{OWNER, Purpose, Role, Token, User};
use lakemill_types::same_name;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use crate::error::{Kind, fail};
use crate::throttle::Throttle;
use crate::{Error, Result};

/// Tells a token from a password, and lets scanners find a leaked one.
pub(crate) const TOKEN_PREFIX: &str = "lakemill_";
const PASSWORD_CHARACTERS: std::ops::RangeInclusive<usize> = 8..=256;
const MAX_NAME_CHARACTERS: usize = 64;
const MAX_TOKEN_NAME_CHARACTERS: usize = 200;
pub(crate) const SESSION_LIFE: TimeDelta = TimeDelta::days(14);
const LINK_LIFE: TimeDelta = TimeDelta::hours(1);

/// How long a revocation by another process may take to reach calls of deployments.
const RECENT_LIFE: std::time::Duration = std::time::Duration::from_millis(100);

type Recent = std::collections::BTreeMap<Vec<u8>, (u64, Instant)>;

/// Each takes 19 MB and a core.
static HASHES_AT_ONCE: Semaphore = Semaphore::const_new(2);

#[derive(Clone)]
pub struct Accounts {
    metastore: Metastore,
    throttle: Arc<Throttle>,
    /// Tokens that were good, with the count of commits and the time then.
    recent: Arc<parking_lot::RwLock<Recent>>,
}

/// What a client showed. It is checked again at each request, so that a revocation holds at once.
#[derive(Clone)]
pub(crate) enum Credential {
    Token(Purpose, Vec<u8>),
    /// The user as they were when their password was checked.
    Password(User),
}

impl Credential {
    pub fn token(purpose: Purpose, secret: &str) -> Self {
        Self::Token(purpose, digest(secret))
    }
}

/// A token is 256 random bits, so a fast hash is enough.
fn digest(secret: &str) -> Vec<u8> {
    Sha256::digest(secret).to_vec()
}

fn hash(password: &str) -> Result<String> {
    Ok(Argon2::default()
        .hash_password(password.as_bytes())
        .map_err(|error| Error::new(Kind::Internal, error))?
        .to_string())
}

async fn slowly<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let turn = HASHES_AT_ONCE.acquire().await;
    Ok(tokio::task::spawn_blocking(move || (work(), turn).0).await?)
}

#[derive(Default, serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UserChange {
    /// A new user is a viewer without it.
    pub role: Option<Role>,
    /// Whether, as an editor, they may run Python cells.
    pub python: Option<bool>,
    pub password: Option<String>,
}

impl Accounts {
    pub fn new(metastore: Metastore) -> Self {
        Self { metastore, throttle: Arc::default(), recent: Arc::default() }
    }

    pub(crate) fn user_of(&self, credential: &Credential) -> Result<User> {
        let reader = self.metastore.read()?;
        let user = match credential {
            Credential::Token(purpose, hash) => reader.user_of_token(hash, *purpose, Utc::now().timestamp_millis())?,
            Credential::Password(then) => {
                reader.user(&then.name)?.filter(|now| now.password_hash == then.password_hash)
            }
        };
        user.ok_or_else(|| Error::new(Kind::NotSignedIn, "the token or login is unknown, revoked or expired"))
    }

    pub(crate) fn check_recently(&self, credential: &Credential) -> Result<()> {
        let (Credential::Token(Purpose::Api, hash), commits) = (credential, self.metastore.commits()) else {
            return self.user_of(credential).map(drop);
        };
        let is_fresh = |(then, time): &(u64, Instant)| *then == commits && time.elapsed() < RECENT_LIFE;
        if !self.recent.read().get(hash).is_some_and(is_fresh) {
            let checked = Instant::now();
            self.user_of(credential)?;
            let mut recent = self.recent.write();
            recent.retain(|_, seen| is_fresh(seen));
            recent.insert(hash.clone(), (commits, checked));
        }
        Ok(())
    }

    pub(crate) async fn check_password(&self, name: &str, password: String, address: IpAddr) -> Result<User> {
        // Checked in place of a missing one, so that the time taken does not tell which names exist.
        static DECOY: LazyLock<String> = LazyLock::new(|| hash("").unwrap_or_default());
        let name: String = name.chars().take(MAX_NAME_CHARACTERS + 1).collect();
        self.throttle.count(&name, address, Instant::now())?;
        let user = self.metastore.read()?.user(&name)?.filter(|user| user.password_hash.is_some());
        let stored = user.as_ref().and_then(|user| user.password_hash.clone());
        let check =
            move || Argon2::default().verify_password(password.as_bytes(), stored.as_deref().unwrap_or(&DECOY)).is_ok();
        let Some(user) = slowly(check).await?.then_some(user).flatten() else {
            tracing::warn!(user = name, %address, "wrong password");
            fail!(NotSignedIn: "the name or the password is wrong");
        };
        self.throttle.forgive(&name, address);
        Ok(user)
    }

    /// Makes the user, or changes what is given. A new password signs them out of every browser.
    pub async fn put_user(&self, name: &str, UserChange { role, python, password }: UserChange) -> Result<User> {
        let is_fit = |c: char| c.is_alphanumeric() || "_-.@".contains(c);
        if !(1..=MAX_NAME_CHARACTERS).contains(&name.chars().count()) || !name.chars().all(is_fit) {
            fail!(Invalid: "a user's name has 1 to {MAX_NAME_CHARACTERS} letters, digits and _ - . @");
        }
        if same_name(name, OWNER) && role.is_some_and(|role| role != Role::Administrator) {
            fail!(Invalid: "{OWNER} is always an administrator");
        }
        let password_hash = match password {
            Some(text) if !PASSWORD_CHARACTERS.contains(&text.chars().count()) || text.starts_with(TOKEN_PREFIX) => {
                let (least, most) = PASSWORD_CHARACTERS.into_inner();
                fail!(Invalid: "a password has {least} to {most} characters, and does not begin with {TOKEN_PREFIX}")
            }
            Some(text) => Some(slowly(move || hash(&text)).await??),
            None => None,
        };
        self.metastore.write(|writer| {
            let mut user = writer.user(name)?.unwrap_or(User::new(name, Role::Viewer));
            (user.role, user.python) = (role.unwrap_or(user.role), python.unwrap_or(user.python));
            if password_hash.is_some() {
                user.password_hash = password_hash;
                writer.end_sessions(name)?;
            }
            writer.put_user(&user)?;
            Ok(user)
        })
    }

    pub fn remove_user(&self, name: &str) -> Result<()> {
        if same_name(name, OWNER) {
            fail!(Invalid: "{OWNER} cannot be removed");
        }
        if !self.metastore.write(|writer| writer.remove_user(name))? {
            fail!(Unknown: "there is no user `{name}`");
        }
        Ok(())
    }

    /// The token and its secret, which cannot be shown again.
    pub fn api_token(&self, user: &str, name: &str, days: Option<u16>) -> Result<(Token, String)> {
        if name.chars().count() > MAX_TOKEN_NAME_CHARACTERS {
            fail!(Invalid: "a token's name has at most {MAX_TOKEN_NAME_CHARACTERS} characters");
        }
        self.issue(user, Purpose::Api, name, days.map(|days| TimeDelta::days(days.into())))
    }

    pub fn revoke_token(&self, user: &str, id: i64) -> Result<()> {
        if !self.metastore.write(|writer| writer.remove_api_token(user, id))? {
            fail!(Unknown: "{user} has no token {id}");
        }
        Ok(())
    }

    /// The path of a link that signs the user in, once.
    pub(crate) fn sign_in_path(&self, user: &str) -> Result<String> {
        Ok(format!("/signin?code={}", self.issue(user, Purpose::Link, "", Some(LINK_LIFE))?.1))
    }

    pub(crate) fn use_link(&self, code: &str) -> Result<User> {
        let link = Credential::token(Purpose::Link, code);
        // Looked at first, so that a stranger cannot keep the home's write lock busy.
        self.user_of(&link)?;
        self.metastore.write(|writer| {
            self.user_of(&link).and_then(|user| Ok(writer.remove_token(&digest(code)).map(|()| user)?))
        })
    }

    pub(crate) fn begin_session(&self, user: &User) -> Result<String> {
        Ok(self.issue(&user.name, Purpose::Session, "", Some(SESSION_LIFE))?.1)
    }

    pub(crate) fn end_session(&self, credential: &Credential) -> Result<()> {
        let Credential::Token(Purpose::Session, hash) = credential else { return Ok(()) };
        Ok(self.metastore.write(|writer| writer.remove_token(hash))?)
    }

    fn issue(&self, user: &str, purpose: Purpose, name: &str, life: Option<TimeDelta>) -> Result<(Token, String)> {
        let (now, secret) =
            (Utc::now(), format!("{TOKEN_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())));
        let expires_at = life.map(|life| (now + life).timestamp_millis());
        let mut token = Token { id: 0, name: name.to_owned(), created_at: now.timestamp_millis(), expires_at };
        self.metastore.write(|writer| {
            if writer.user(user)?.is_none() {
                fail!(Unknown: "there is no user `{user}`");
            }
            Ok(writer.add_token(user, purpose, &digest(&secret), &mut token)?)
        })?;
        Ok((token, secret))
    }
}
