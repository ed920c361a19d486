//! Download links: random, stored hashed, reusable until they expire or are revoked.

use std::time::Duration;

use sea_orm::{ActiveValue::Set, entity::prelude::*};

use super::{ExportId, Exports, row::link};
use crate::{Result, Secret, Time, actor::Actor, audit::Event};

const LIFETIME: Duration = Duration::from_secs(72 * 3600);

pub struct Link {
    pub secret: Secret,
    pub expires_at: Time,
}

impl Exports {
    pub async fn make_link(&self, actor: &Actor, id: ExportId) -> Result<Link> {
        let package = self.package(actor, id).await?;
        let mut tx = self.db.begin().await?;
        let (secret, expires_at) = (Secret::random(""), package.expires_at.min(tx.now().await? + LIFETIME));
        let row = link::ActiveModel {
            export_id: Set(id.0),
            secret_hash: Set(secret.hash()),
            account_id: Set(actor.account.map(|account| account.0)),
            maker: Set(actor.name.clone()),
            expires_at: Set(expires_at),
            ..Default::default()
        };
        let detail = serde_json::json!({ "link": row.insert(&tx).await?.id, "expires_at": expires_at });
        Event::new(actor, "export.link", format!("export {id}")).detail(detail).record(&tx).await?;
        tx.commit().await?;
        Ok(Link { secret, expires_at })
    }

    /// Revokes all of the export's links, and returns how many there were.
    pub async fn revoke_links(&self, actor: &Actor, id: ExportId) -> Result<u64> {
        self.own(actor, id).await?;
        let tx = self.db.begin().await?;
        let live = link::Entity::update_many()
            .filter(link::Column::ExportId.eq(id.0))
            .filter(link::Column::RevokedAt.is_null());
        let revoked = live.col_expr(link::Column::RevokedAt, Expr::current_timestamp()).exec(&tx).await?.rows_affected;
        let event = Event::new(actor, "export.revoke", format!("export {id}"));
        event.detail(serde_json::json!({ "links": revoked })).record(&tx).await?;
        tx.commit().await?;
        Ok(revoked)
    }
}
