//! Downloading a package, whole or in part, for as long as that is allowed, and recording what was sent.

use std::{io, net::IpAddr, ops::Range, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use sea_orm::{ActiveValue::Set, entity::prelude::*};
use tokio::time::Instant;

use super::{
    ExportId, Exports, State,
    row::{download, link},
};
use crate::{
    Error, Result, Secret, Time,
    actor::{AccountId, Actor},
    audit::Event,
    db::Db,
    storage::Chunks,
};

/// How often a download under way asks whether it is still allowed.
const RECHECK: Duration = Duration::from_secs(1);
const LARGEST_CHUNK: usize = 256 << 10;

/// A package that the caller may download now.
pub struct Package {
    pub file_name: String,
    pub size: u64,
    pub sha256: String,
    pub(super) expires_at: Time,
    /// When the right to it must next be checked.
    check_at: Instant,
    key: String,
    location: String,
    grant: Grant,
}

/// By whose right a package is downloaded.
#[derive(Clone)]
struct Grant {
    export: ExportId,
    link: Option<i64>,
    /// The downloader, or the link's maker.
    actor: Actor,
    /// Losing a role after this withdraws it.
    given_at: Time,
}

#[derive(sqlx::FromRow)]
struct Standing {
    state: State,
    recipe: String,
    size: Option<i64>,
    sha256: Option<String>,
    object_key: Option<String>,
    location: Option<String>,
    expires_at: Option<Time>,
    seconds_left: Option<f64>,
    is_withdrawn: bool,
}

impl Grant {
    /// Returns the download's id.
    async fn record(&self, db: &Db, range: &Range<u64>) -> Result<i64> {
        let tx = db.begin().await?;
        let row = download::ActiveModel {
            export_id: Set(self.export.0),
            link_id: Set(self.link),
            actor: Set(self.actor.name.clone()),
            address: Set(self.actor.address.map(|address| address.to_string())),
            first_byte: Set(range.start as i64),
            asked: Set((range.end - range.start) as i64),
            ..Default::default()
        };
        let id = row.insert(&tx).await?.id;
        let detail =
            serde_json::json!({ "link": self.link, "first_byte": range.start, "bytes": range.end - range.start });
        Event::new(&self.actor, "export.download", format!("export {}", self.export))
            .detail(detail)
            .record(&tx)
            .await?;
        tx.commit().await.map(|()| id)
    }

    /// By the database's clock, so it holds with the scheduler stopped.
    async fn check(&self, db: &Db) -> Result<Package> {
        let asked_at = Instant::now();
        let standing: Standing = sqlx::query_as(
            "select e.*, extract(epoch from e.expires_at - now())::float8 as seconds_left,
                    exists (select from restante.export_link where id = $2 and (revoked_at is not null or expires_at <= now()))
                    or exists (select from restante.account where id = $3 and (disabled_at is not null or demoted_at > $4
                                                                          or expires_at <= now()))
                    as is_withdrawn
             from restante.export e where id = $1",
        )
        .bind(self.export)
        .bind(self.link)
        .bind(self.actor.account)
        .bind(self.given_at)
        .fetch_one(db.pool())
        .await?;
        match standing {
            Standing { state: State::Expired, .. } | Standing { seconds_left: Some(..=0.0), .. } => {
                Err(Error::Gone("This package has expired and can no longer be downloaded. Ask for a new one.".into()))
            }
            Standing { is_withdrawn: true, .. } => {
                Err(Error::Gone("This link has expired or was revoked. Ask for a new one.".into()))
            }
            Standing {
                size: Some(size),
                sha256: Some(sha256),
                object_key: Some(key),
                location: Some(location),
                expires_at: Some(expires_at),
                seconds_left: Some(left),
                recipe,
                ..
            } => {
                let file_name = format!("{recipe}-{}.zip", self.export);
                let check_at = asked_at + Duration::from_secs_f64(left).min(RECHECK);
                Ok(Package {
                    file_name,
                    size: size as u64,
                    sha256,
                    expires_at,
                    check_at,
                    key,
                    location,
                    grant: self.clone(),
                })
            }
            Standing { state, .. } => {
                Err(Error::Conflict(format!("export {} is {state}, so it has no package", self.export)))
            }
        }
    }
}

impl Exports {
    pub async fn package(&self, actor: &Actor, id: ExportId) -> Result<Package> {
        self.own(actor, id).await?;
        let given_at = sqlx::query_scalar("select now()").fetch_one(self.db.pool()).await?;
        Grant { export: id, link: None, actor: actor.clone(), given_at }.check(&self.db).await
    }

    pub async fn package_by_link(&self, secret: &Secret, address: Option<IpAddr>) -> Result<Package> {
        let link = link::Entity::find().filter(link::Column::SecretHash.eq(secret.hash())).one(self.db.orm()).await?;
        let link = link.ok_or_else(|| Error::NotFound("this link".into()))?;
        let actor = Actor {
            account: link.account_id.map(AccountId),
            name: link.maker,
            roles: Vec::new(),
            sources: Vec::new(),
            address,
        };
        Grant { export: ExportId(link.export_id), link: Some(link.id), actor, given_at: link.created_at }
            .check(&self.db)
            .await
    }

    /// The bytes of `range`. The stream fails as soon as the package expires or the right to it ends.
    pub async fn download(&self, package: Package, range: Range<u64>) -> Result<Chunks> {
        let Package { key, location, grant, check_at, .. } = package;
        let read = async {
            self.store_at(&location).await?.read(&key, Some(range.clone())).await.map_err(|error| match error {
                Error::NotFound(_) => {
                    Error::Unavailable("the package is missing from its store; request it again".into())
                }
                other => other,
            })
        };
        // Both at once. If the store fails, the record stays, of a download that sent nothing.
        let (object, id) = tokio::try_join!(read, grant.record(&self.db, &range))?;
        let transfer = Transfer {
            db: self.db.clone(),
            id,
            grant,
            chunks: object.chunks,
            pending: Bytes::new(),
            sent: 0,
            check_at,
        };
        let next = |mut transfer: Transfer| async move { Ok(transfer.next().await?.map(|chunk| (chunk, transfer))) };
        Ok(futures::stream::try_unfold(transfer, next).boxed())
    }
}

struct Transfer {
    db: Db,
    id: i64,
    grant: Grant,
    chunks: Chunks,
    pending: Bytes,
    sent: i64,
    check_at: Instant,
}

impl Transfer {
    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        while self.pending.is_empty() {
            let Some(chunk) = self.chunks.try_next().await? else { return Ok(None) };
            self.pending = chunk;
        }
        if Instant::now() >= self.check_at {
            self.check_at = self.grant.check(&self.db).await.map_err(io::Error::other)?.check_at;
            record_sent(self.db.clone(), self.id, self.sent).await;
        }
        let chunk = self.pending.split_to(self.pending.len().min(LARGEST_CHUNK));
        self.sent += chunk.len() as i64;
        Ok(Some(chunk))
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(record_sent(self.db.clone(), self.id, self.sent));
        }
    }
}

async fn record_sent(db: Db, id: i64, sent: i64) {
    let update =
        sqlx::query("update restante.export_download set sent = $2 where id = $1 and sent < $2").bind(id).bind(sent);
    if let Err(error) = update.execute(db.pool()).await {
        tracing::warn!(%error, download = id, sent, "could not record how much was downloaded");
    }
}
