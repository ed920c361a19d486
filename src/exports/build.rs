//! The duty that claims a PENDING export under a lease, builds it, and leaves it READY or FAILED.

use std::{os::unix::fs::DirBuilderExt, time::Duration};

use sea_orm::{DbBackend, EntityTrait, Statement};
use sqlx::types::Json;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    ExportId, Exports,
    package::{Job, stopped},
    piece::spool_failed,
    row::export,
};
use crate::{Error, Result, actor::Actor, audit::Event, db::Topic, text};

const LEASE: Duration = Duration::from_secs(20);
const HEARTBEAT: Duration = Duration::from_millis(500);

/// Beyond the recipe's own time limit, how long a build may go without any progress.
const STALL: Duration = Duration::from_secs(600);

pub(super) fn scheduler_event(action: &str, id: ExportId) -> Event {
    Event::new(&Actor::system("(scheduler)"), action, format!("export {id}"))
}

impl Exports {
    /// Builds the next export, if one waits, and says whether one did. On `stop` it hands the export back.
    pub async fn build_next(&self, stop: &CancellationToken) -> Result<bool> {
        // Those that have crashed a worker go last, so that they hold up no new request.
        let claim = Statement::from_sql_and_values(
            DbBackend::Postgres,
            "update restante.export
             set state = 'RUNNING', tries = tries + 1, lease = $1, lease_until = now() + $2 * interval '1 second',
                 started_at = now(), phase = 'reading', rows = 0, files = 0, bytes = 0
             where state = 'PENDING' and id = (
                 select id from restante.export where state = 'PENDING' order by tries, id limit 1 for update skip locked)
             returning *",
            [rand::random::<i64>().into(), LEASE.as_secs_f64().into()],
        );
        let Some(export) = export::Entity::find().from_raw_sql(claim).one(self.db.orm()).await? else {
            return Ok(false);
        };
        let key = format!("export-{}-{}.zip", export.id, hex::encode(rand::random::<[u8; 12]>()));
        let Err(error) = self.try_once(&export, &key, stop).await else { return Ok(true) };

        let id = ExportId(export.id);
        let mut tx = self.db.begin().await?;
        if stop.is_cancelled() {
            let hand_back =
                "update restante.export set state = 'PENDING', tries = tries - 1, lease = null, phase = null
                             where id = $1 and lease = $2 and state = 'RUNNING'";
            sqlx::query(hand_back).bind(id).bind(export.lease).execute(tx.sql()).await?;
        } else {
            // A worker that lost its lease has no say: the export goes to another.
            let reason = text::storable(text::start(&error.to_string(), 2000).into());
            let fail =
                "update restante.export set state = 'FAILED', error = $3, ended_at = now(), lease = null, phase = null
                        where id = $1 and lease = $2 and state = 'RUNNING' and lease_until > now()";
            if sqlx::query(fail).bind(id).bind(export.lease).bind(&reason).execute(tx.sql()).await?.rows_affected() == 1
            {
                scheduler_event("export.fail", id).record(&tx).await?;
            }
        }
        tx.commit().await?;
        self.db.wake(Topic::Exports).await;
        Ok(true)
    }

    async fn try_once(&self, export: &export::Model, key: &str, stop: &CancellationToken) -> Result<()> {
        let gone = || Error::Invalid(format!("the recipe `{}` is no longer in the configuration", export.recipe));
        let job = Job {
            export: export.clone(),
            recipe: self.recipes.get(&export.recipe).ok_or_else(gone)?.clone(),
            formats: export.formats.iter().map(|format| format.parse()).collect::<Result<_>>()?,
            spool: self.spool.clone(),
            progress: Default::default(),
            cancel: stop.child_token(),
        };
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&job.spool).map_err(spool_failed)?;
        let build = self.build(&job, key);
        tokio::pin!(build);
        tokio::select! {
            built = &mut build => built,
            reason = self.heartbeat(&job) => {
                job.cancel.cancel();
                // What it cannot clear up in this time, the sweep will.
                timeout(Duration::from_secs(30), build).await.ok().and_then(Result::ok).ok_or(reason)
            }
        }
    }

    /// Renews the lease and publishes the progress. Returns when the build must stop, with the reason.
    async fn heartbeat(&self, job: &Job) -> Error {
        let (mut renewed, mut moved, mut last) = (Instant::now(), Instant::now(), job.progress.read());
        loop {
            sleep(HEARTBEAT).await;
            let progress @ [rows, files, bytes] = job.progress.read();
            if std::mem::replace(&mut last, progress) != progress {
                moved = Instant::now();
            }
            let renew = sqlx::query(
                "update restante.export set lease_until = now() + $3, rows = $4, files = $5, bytes = $6
                 where id = $1 and lease = $2 and state = 'RUNNING'",
            );
            let renew = renew.bind(job.export.id).bind(job.export.lease).bind(LEASE).bind(rows).bind(files).bind(bytes);
            match timeout(LEASE, renew.execute(self.db.pool())).await {
                Ok(Ok(done)) if done.rows_affected() == 1 => renewed = Instant::now(),
                Ok(Ok(_)) => return stopped(),
                _ if renewed.elapsed() > LEASE => return stopped(),
                _ => {}
            }
            if moved.elapsed() > job.recipe.timeout.0 + STALL {
                return Error::Unavailable("the build made no progress for too long, and was stopped".into());
            }
        }
    }

    async fn build(&self, job: &Job, key: &str) -> Result<()> {
        let (id, lease) = (ExportId(job.export.id), job.export.lease);
        let store_name = job.export.store.as_ref().or(self.settings.store.as_ref());
        let snapshot = job.cancel.run_until_cancelled(self.snapshot(job)).await.ok_or_else(stopped)??;
        let (taken_at, held_ms) = (snapshot.taken_at, snapshot.held_ms);
        let (store, location) = self.store_for_writing(store_name).await?;
        // The key is on record before a byte is written, so that whatever happens, the sweep knows where to look.
        let note_upload = || {
            let note = "with writing as (update restante.export set phase = 'writing' where id = $3 and lease = $4)
                        insert into restante.export_upload values ($1, $2, $3, $4) on conflict do nothing";
            sqlx::query(note).bind(key).bind(&location).bind(id).bind(lease).execute(self.db.pool())
        };
        note_upload().await?;
        let discard = async |error| {
            // The sweep may have been and gone while this try was still writing.
            drop(note_upload().await);
            drop(self.discard(key, &location).await);
            Err(error)
        };
        let written = match self.write_package(job, snapshot, store.as_ref(), key).await {
            Ok(written) => written,
            Err(error) => return discard(error).await,
        };

        let (mut tx, [rows, files, _]) = (self.db.begin().await?, job.progress.read());
        let ready = sqlx::query(
            "update restante.export
             set state = 'READY', lease = null, phase = null, ready_at = now(), expires_at = now() + $3, object_key = $4,
                 location = $5, size = $6, bytes = $6, sha256 = $7, contents = $8, rows = $9, files = $10,
                 snapshot_at = $11, snapshot_ms = $12, recipe_hash = $13, store = $14
             where id = $1 and lease = $2 and state = 'RUNNING'",
        );
        let ready = ready
            .bind(id)
            .bind(lease)
            .bind(Duration::from_millis(
                job.export.ttl_ms.map_or(self.settings.ttl.0.as_millis() as u64, i64::unsigned_abs),
            ))
            .bind(key)
            .bind(&location);
        let ready = ready.bind(written.size).bind(&written.sha256).bind(Json(&written.contents)).bind(rows).bind(files);
        if ready
            .bind(taken_at)
            .bind(held_ms)
            .bind(job.recipe.hash()?)
            .bind(store_name)
            .execute(tx.sql())
            .await?
            .rows_affected()
            == 0
        {
            drop(tx);
            return discard(stopped()).await;
        }
        sqlx::query("delete from restante.export_upload where object_key = $1").bind(key).execute(tx.sql()).await?;
        let detail = serde_json::json!({ "size": written.size, "sha256": written.sha256 });
        scheduler_event("export.ready", id).detail(detail).record(&tx).await?;
        tx.commit().await
    }

    /// Removes what a try wrote, and then its note.
    pub(super) async fn discard(&self, key: &str, location: &str) -> Result<()> {
        self.store_at(location).await?.destroy(key).await?;
        sqlx::query("delete from restante.export_upload where object_key = $1")
            .bind(key)
            .execute(self.db.pool())
            .await?;
        Ok(())
    }
}
