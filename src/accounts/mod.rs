//! Users and API tokens, and how each proves who it is.

mod password;
mod row;
pub mod setup;
pub mod tokens;
pub mod users;

use sea_orm::{ActiveValue::Set, QueryOrder, SqlErr, entity::prelude::*};
use serde::Serialize;

use crate::{
    Error, Result, Time,
    actor::{AccountId, Actor, Permission, Role},
    audit::Event,
    db::{Db, Lock, Tx},
    text,
};

word_enum!(AccountKind { User = "user", Token = "token" });

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Account {
    pub id: AccountId,
    pub name: String,
    pub roles: Vec<Role>,
    /// The only sources that a producer may use; all of them if empty.
    pub sources: Vec<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_used_at: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub disabled_at: Option<Time>,
}

impl From<row::Model> for Account {
    fn from(row: row::Model) -> Self {
        let row::Model { created_at, last_used_at, disabled_at, .. } = row;
        Self {
            id: AccountId(row.id),
            roles: row.roles(),
            name: row.name,
            sources: row.sources,
            created_at,
            last_used_at,
            disabled_at,
        }
    }
}

pub async fn list(db: &Db, actor: &Actor, kind: AccountKind) -> Result<Vec<Account>> {
    actor.require(Permission::Administer)?;
    let rows = row::Entity::find().filter(row::Column::Kind.eq(kind.as_str())).order_by_asc(row::Column::FoldedName);
    Ok(rows.all(db.orm()).await?.into_iter().map(Account::from).collect())
}

/// Disables a user or revokes a token. Its sessions and download links stop working at once.
pub async fn disable(db: &Db, actor: &Actor, kind: AccountKind, name: &str) -> Result<()> {
    actor.require(Permission::Administer)?;
    let mut tx = db.begin().await?;
    tx.lock(Lock::Accounts).await?;
    let account = named(&tx, kind, name).await?;
    if kind == AccountKind::User && account.roles().contains(&Role::Admin) {
        let others = row::active(kind).filter(row::Column::Id.ne(account.id)).all(&tx).await?;
        if !others.iter().any(|other| other.roles().contains(&Role::Admin)) {
            return Err(Error::Conflict(format!("{} is the last admin; add another first", account.name)));
        }
    }
    let now = tx.now().await?;
    row::ActiveModel { id: Set(account.id), disabled_at: Set(Some(now)), ..Default::default() }.update(&tx).await?;
    Event::new(actor, &format!("{kind}.disable"), format!("{kind} {}", account.name)).record(&tx).await?;
    tx.commit().await
}

async fn named(db: &impl ConnectionTrait, kind: AccountKind, name: &str) -> Result<row::Model> {
    let found = row::active(kind).filter(row::Column::FoldedName.eq(text::fold(name))).one(db).await?;
    found.ok_or_else(|| Error::NotFound(format!("the {kind} `{}`", name.trim())))
}

struct NewAccount<'a> {
    kind: AccountKind,
    name: &'a str,
    roles: &'a [Role],
    sources: &'a [String],
    secret_hash: String,
}

async fn insert(tx: &Tx, actor: &Actor, new: NewAccount<'_>) -> Result<row::Model> {
    let NewAccount { kind, roles, .. } = new;
    let name = text::name("the name", new.name)?;
    if name.contains(char::is_control) || name.contains(':') {
        return Err(Error::Invalid("a name cannot hold a colon or a control character".into()));
    }
    if roles.is_empty() {
        return Err(Error::Invalid("give at least one role".into()));
    }
    let row = row::ActiveModel {
        kind: Set(kind.to_string()),
        folded_name: Set(text::fold(&name)),
        name: Set(name.clone()),
        roles: Set(Role::ALL.iter().filter(|role| roles.contains(role)).map(Role::to_string).collect()),
        sources: Set(new.sources.iter().map(|source| text::fold(source)).collect()),
        secret_hash: Set(new.secret_hash),
        ..Default::default()
    };
    let row = row.insert(tx).await.map_err(|error| match error.sql_err() {
        Some(SqlErr::UniqueConstraintViolation(_)) => {
            Error::Conflict(format!("there is already a {kind} named `{name}`"))
        }
        _ => error.into(),
    })?;
    let detail = serde_json::json!({ "roles": row.roles, "sources": row.sources });
    Event::new(actor, &format!("{kind}.add"), format!("{kind} {name}")).detail(detail).record(tx).await?;
    Ok(row)
}

/// Notes that the account was used, at most once a minute.
async fn touch(db: &Db, account: &row::Model) -> Result<()> {
    let now = chrono::Utc::now();
    if account.last_used_at.is_none_or(|last| (now - last).num_seconds() > 60) {
        row::ActiveModel { id: Set(account.id), last_used_at: Set(Some(now)), ..Default::default() }
            .update(db.orm())
            .await?;
    }
    Ok(())
}
