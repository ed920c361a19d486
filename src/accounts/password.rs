//! Password hashing with argon2id at OWASP's parameters (19 MiB, two passes), off the async threads.

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use tokio::sync::Semaphore;

use crate::{Error, Result, Secret};

/// Bounds the memory and the cores that a rush of logins can take.
static HASHING: Semaphore = Semaphore::const_new(2);

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let turn = HASHING.acquire().await;
    let work = move || {
        let _turn = turn;
        work()
    };
    Ok(tokio::task::spawn_blocking(work).await?)
}

pub async fn hash(password: &Secret) -> Result<String> {
    if !(8..=1024).contains(&password.expose().chars().count()) {
        return Err(Error::Invalid("a password has from 8 to 1,024 characters".into()));
    }
    let password = password.clone();
    let hashed = off_thread(move || Argon2::default().hash_password(password.expose().as_bytes())).await?;
    Ok(hashed.map_err(|error| Error::Invalid(error.to_string()))?.to_string())
}

/// With no `hash` it does the same work and says no, so that an unknown name takes as long as a known one.
pub async fn verify(password: &Secret, hash: Option<String>) -> Result<bool> {
    let password = password.clone();
    off_thread(move || {
        let password = password.expose().as_bytes();
        match hash.and_then(|hash| PasswordHash::new(&hash).ok()) {
            Some(hash) => Argon2::default().verify_password(password, &hash).is_ok(),
            None => {
                drop(std::hint::black_box(Argon2::default().hash_password(password)));
                false
            }
        }
    })
    .await
}
