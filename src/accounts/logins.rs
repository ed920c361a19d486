//! Logging in and out, and how long a login lasts.

use std::net::IpAddr;

use sea_orm::{QuerySelect, entity::prelude::*};
use serde::Deserialize;

use super::{AccountKind::User, password, row, throttle};
use crate::{
    Error, Result, Secret, Span,
    actor::Actor,
    audit::Event,
    db::{Db, Tx},
    text,
};

/// How long a browser stays known after its last login.
pub const BROWSER_MEMORY: Span = Span::days(365);

/// The `[sessions]` table.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SessionSettings {
    pub idle: Span,
    pub lifetime: Span,
}

impl Default for SessionSettings {
    fn default() -> Self {
        Self { idle: Span::seconds(2 * 3600), lifetime: Span::seconds(12 * 3600) }
    }
}

/// Where a password is given from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub address: Option<IpAddr>,
    /// What an earlier login gave this browser.
    pub browser: Option<Secret>,
}

#[derive(Debug)]
pub struct Login {
    /// For the session to keep.
    pub secret: Secret,
    /// For the browser to keep, beyond the session.
    pub browser: Secret,
}

pub async fn log_in(db: &Db, name: &str, password: &Secret, origin: &Origin) -> Result<Login> {
    let wrong = || Error::Unauthenticated("The name or the password is wrong.");
    let user = check_password(db, name, password, origin).await?.ok_or_else(wrong)?;
    // The password may have been changed while it was being checked.
    let tx = db.begin().await?;
    let unchanged = row::active(User).filter(row::Column::SecretHash.eq(user.secret_hash.clone()));
    unchanged.filter(row::Column::Id.eq(user.id)).lock_shared().one(&tx).await?.ok_or_else(wrong)?;
    begin(tx, &user, origin).await
}

/// The user, if the password is theirs. An unknown name goes the same way as a wrong password.
pub(super) async fn check_password(
    db: &Db,
    name: &str,
    password: &Secret,
    origin: &Origin,
) -> Result<Option<row::Model>> {
    let user = row::active(User).filter(row::Column::FoldedName.eq(text::fold(name))).one(db.orm()).await?;
    let guess = throttle::admit(db, name, user.as_ref().map(|user| user.id), origin).await?;
    if password::verify(password, user.as_ref().and_then(|user| user.secret_hash.clone())).await? {
        guess.was_right(db).await?;
        return Ok(user);
    }
    // An unknown name may be a password typed in the wrong box, so it is not logged.
    let unknown = || Actor { address: origin.address, ..Actor::system("(unknown)") };
    let actor = user.map_or_else(unknown, |user| user.actor(origin.address));
    Event::new(&actor, "login.fail", format!("user {}", actor.name)).record(db.orm()).await?;
    Ok(None)
}

/// Logs the user in, and commits.
pub(super) async fn begin(mut tx: Tx, user: &row::Model, origin: &Origin) -> Result<Login> {
    let login = Login { secret: Secret::random(""), browser: Secret::random("") };
    // The browser's secret is new each time, so that one that was planted or copied is soon worth nothing.
    sqlx::query(
        "with login as (insert into restante.login values ($2, $1)),
         others as (update restante.known_browser set secret_hash = $3 where secret_hash = $4 and account_id <> $1),
         replaced as (delete from restante.known_browser where secret_hash = $4 and account_id = $1)
         insert into restante.known_browser values ($3, $1)",
    )
    .bind(user.id)
    .bind(login.secret.hash())
    .bind(login.browser.hash())
    .bind(origin.browser.as_ref().map(Secret::hash))
    .execute(tx.sql())
    .await?;
    Event::new(&user.actor(origin.address), "login", format!("user {}", user.name)).record(&tx).await?;
    tx.commit().await?;
    Ok(login)
}

/// The user behind a session, with the roles that they have now. A page that refreshes itself is not `is_active`.
pub async fn resume(
    db: &Db,
    settings: &SessionSettings,
    login: &Secret,
    address: Option<IpAddr>,
    is_active: bool,
) -> Result<Option<Actor>> {
    let live = sea_orm::Statement::from_sql_and_values(
        sea_orm::DbBackend::Postgres,
        "with live as (
             select * from restante.login where secret_hash = $1
             and seen_at > now() - $2 * interval '1 second' and started_at > now() - $3 * interval '1 second'),
         seen as (update restante.login l set seen_at = now() from live
                  where l.secret_hash = live.secret_hash and $4 and live.seen_at < now() - interval '30 seconds')
         select a.* from live join restante.account a on a.id = live.account_id where a.disabled_at is null",
        [
            login.hash().into(),
            settings.idle.0.as_secs_f64().into(),
            settings.lifetime.0.as_secs_f64().into(),
            is_active.into(),
        ],
    );
    let Some(user) = row::Entity::find().from_raw_sql(live).one(db.orm()).await? else { return Ok(None) };
    super::touch(db, &user).await?;
    Ok(Some(user.actor(address)))
}

pub async fn log_out(db: &Db, actor: &Actor, login: &Secret) -> Result<()> {
    let mut tx = db.begin().await?;
    sqlx::query("delete from restante.login where secret_hash = $1").bind(login.hash()).execute(tx.sql()).await?;
    Event::new(actor, "logout", format!("user {}", actor.name)).record(&tx).await?;
    tx.commit().await
}

/// The duty that removes sessions, logins, links and browsers that are past their time.
pub async fn forget_old(db: &Db, settings: &SessionSettings) -> Result<()> {
    let forget = sqlx::query(
        "with sessions as (delete from restante.session where expiry_date < now()),
         links as (delete from restante.account_link where expires_at < now()),
         guesses as (delete from restante.guess where at < now() - $1),
         browsers as (delete from restante.known_browser where seen_at < now() - $2)
         delete from restante.login where started_at < now() - $3 * interval '1 second'",
    );
    forget
        .bind(throttle::WINDOW)
        .bind(BROWSER_MEMORY.0)
        .bind(settings.lifetime.0.as_secs_f64())
        .execute(db.pool())
        .await?;
    Ok(())
}
