//! Limits tries at passwords, across all processes, without letting a stranger lock a user out.
//!
//! Only an origin's own wrong guesses can stop it. An origin is a browser that has logged in to the account before,
//! or else an address, so a user's own browser gets in even from an address that a stranger shares.

use std::{net::IpAddr, time::Duration};

use super::logins::Origin;
use crate::{
    Error, Result, Secret,
    db::{Db, Lock},
    text,
};

pub(super) const WINDOW: Duration = Duration::from_secs(15 * 60);
/// Wrong guesses within the window, from one origin at one name, and from one origin at any names.
const AT_ONE_NAME: i64 = 5;
const AT_ANY_NAME: i64 = 30;
/// Once a name has drawn this many from everywhere, each address gets a single guess at it.
const UNDER_ATTACK: i64 = 20;

/// A try that counts as wrong until it is known to be right, so that many at once gain nothing.
pub(super) struct Guess {
    name_hash: String,
    origin: String,
}

pub(super) async fn admit(db: &Db, name: &str, account: Option<i64>, origin: &Origin) -> Result<Guess> {
    let browser = origin.browser.as_ref().map(Secret::hash);
    let known = sqlx::query("select from restante.known_browser where secret_hash = $1 and account_id = $2");
    let is_known = known.bind(&browser).bind(account).fetch_optional(db.pool()).await?.is_some();
    // The name may be a password typed in the wrong box, so only a part of its hash is kept.
    let name_hash = Secret::from(text::fold(name)).hash()[..8].to_owned();
    let guess = Guess { name_hash, origin: browser.filter(|_| is_known).unwrap_or_else(|| network(origin.address)) };

    let mut tx = db.begin().await?;
    tx.limit("idle_in_transaction_session_timeout", Duration::from_secs(5)).await?;
    tx.lock(Lock::Guesses).await?;
    let counts = sqlx::query_as(
        "select count(*) filter (where name_hash = $1 and origin = $2), count(*) filter (where origin = $2),
                count(*) filter (where name_hash = $1)
         from restante.guess where (name_hash = $1 or origin = $2) and at > now() - $3",
    );
    let (here, from_origin, at_name): (i64, i64, i64) =
        counts.bind(&guess.name_hash).bind(&guess.origin).bind(WINDOW).fetch_one(tx.sql()).await?;
    let allowed = if at_name >= UNDER_ATTACK && !is_known { 1 } else { AT_ONE_NAME };
    if here >= allowed || from_origin >= AT_ANY_NAME {
        return Err(Error::Throttled("Too many wrong passwords have come from here. Try again in 15 minutes.".into()));
    }
    let count = sqlx::query("insert into restante.guess values ($1, $2)");
    count.bind(&guess.name_hash).bind(&guess.origin).execute(tx.sql()).await?;
    tx.commit().await?;
    Ok(guess)
}

impl Guess {
    pub async fn was_right(self, db: &Db) -> Result<()> {
        let forgive = sqlx::query("delete from restante.guess where name_hash = $1 and origin = $2");
        forgive.bind(self.name_hash).bind(self.origin).execute(db.pool()).await?;
        Ok(())
    }
}

/// One subscriber has a whole /64 of IPv6.
fn network(address: Option<IpAddr>) -> String {
    match address {
        Some(IpAddr::V6(address)) => format!("{:x}/64", address.to_bits() >> 64),
        other => other.map(|address| address.to_string()).unwrap_or_default(),
    }
}
