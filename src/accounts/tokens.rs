//! API tokens, which are shown once and stored hashed.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use sea_orm::entity::prelude::*;
use serde::Deserialize;

use super::{AccountKind::Token, NewAccount, row};
use crate::{
    Error, Result, Secret, Span,
    actor::{AccountId, Actor, Permission, Role},
    db::{Db, Tx},
    text,
};

const UNKNOWN: Error = Error::Unauthenticated("the token is unknown or revoked");
const MEMORY: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    pub roles: Vec<Role>,
    /// For a producer, the only sources that it may use.
    #[serde(default)]
    pub sources: Vec<String>,
    /// Such as `90d`. If absent, it lasts until it is revoked.
    pub expires_in: Option<Span>,
}

pub async fn create(db: &Db, actor: &Actor, new: &NewToken) -> Result<Secret> {
    actor.require(Permission::Administer)?;
    let NewToken { name, roles, sources, expires_in } = new;
    if !sources.is_empty() && roles.iter().any(|role| *role != Role::Producer) {
        return Err(Error::Invalid("only a token whose one role is `producer` can be limited to sources".into()));
    }
    sources.iter().try_for_each(|source| text::name("a source", source).map(drop))?;
    if expires_in.is_some_and(|span| span.0.is_zero()) {
        return Err(Error::Invalid("a token must last for longer than 0s; give no expiry for one that stays".into()));
    }
    let (token, mut tx) = (Secret::random("rst_"), db.begin().await?);
    let now = tx.now().await?;
    let (secret_hash, expires_at) = (Some(token.hash()), expires_in.map(|span| now + span.0));
    super::insert(&tx, actor, NewAccount { kind: Token, name, roles, sources, secret_hash, expires_at }).await?;
    tx.commit().await?;
    Ok(token)
}

pub async fn authenticate(db: &Db, token: &Secret, address: Option<IpAddr>) -> Result<Actor> {
    let account = row::active(Token).filter(row::Column::SecretHash.eq(token.hash())).one(db.orm()).await?;
    let account = account.ok_or(UNKNOWN)?;
    if account.expires_at.is_some_and(|expiry| expiry <= chrono::Utc::now()) {
        return Err(Error::Unauthenticated("the token has expired"));
    }
    super::touch(db, &account).await?;
    Ok(account.actor(address))
}

/// Spares a stream of reports a query for each. A token's rights never change, and whether it still stands is asked
/// in the transaction that stores its reports.
#[derive(Default)]
pub struct Remembered(Mutex<HashMap<String, (Instant, Actor)>>);

impl Remembered {
    /// The actor is good for reporting only.
    pub async fn authenticate(&self, db: &Db, token: &Secret, address: Option<IpAddr>) -> Result<Actor> {
        let (hash, known) = (token.hash(), || self.0.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some((_, actor)) = known().get(&hash).filter(|(at, _)| at.elapsed() < MEMORY) {
            return Ok(Actor { address, ..actor.clone() });
        }
        let actor = authenticate(db, token, address).await?;
        known().insert(hash, (Instant::now(), actor.clone()));
        Ok(actor)
    }

    pub(crate) async fn confirm(&self, tx: &mut Tx, accounts: &[AccountId]) -> Result<()> {
        let ended = sqlx::query(
            "select from restante.account where id = any($1) and (disabled_at is not null or expires_at <= now())",
        );
        if ended.bind(accounts).fetch_all(tx.sql()).await?.is_empty() {
            return Ok(());
        }
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
        Err(UNKNOWN)
    }
}
