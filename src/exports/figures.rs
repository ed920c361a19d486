//! How exports have gone: the figures that the Overview, the metrics and the alerts share.

use serde::Serialize;

use crate::{
    Result, Time,
    actor::{Actor, Permission},
    db::Db,
};

/// The upper bounds of the histogram of build times, in seconds.
pub(crate) const BUILD_SECONDS: [f64; 6] = [1.0, 10.0, 60.0, 300.0, 1800.0, 7200.0];

#[derive(Clone, Debug, Default, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct RecipeFigures {
    pub recipe: String,
    pub built: i64,
    pub failed: i64,
    pub cancelled: i64,
    /// Summed over those that were built.
    pub build_seconds: f64,
    /// How many were built within each of `BUILD_SECONDS`.
    #[serde(skip)]
    pub(crate) built_within: Vec<i64>,
}

impl RecipeFigures {
    pub fn mean_build_seconds(&self) -> Option<f64> {
        (self.built > 0).then(|| self.build_seconds / self.built as f64)
    }
}

/// The exports that were built or failed since then, by recipe.
pub async fn since(db: &Db, actor: &Actor, since: Time) -> Result<Vec<RecipeFigures>> {
    actor.require(Permission::Monitor)?;
    let within = BUILD_SECONDS.map(|bound| format!("count(*) filter (where seconds <= {bound})")).join(", ");
    let sql = format!(
        "select recipe, count(seconds) as built, coalesce(sum(seconds), 0) as build_seconds, array[{within}] as built_within,
                count(*) filter (where state = 'FAILED' and end_reason is null) as failed,
                count(*) filter (where state = 'FAILED' and end_reason is not null) as cancelled
         from restante.export, lateral (select extract(epoch from ready_at - started_at)::float8 as seconds) took
         where ready_at >= $1 or state = 'FAILED' and ended_at >= $1 group by 1 order by 1"
    );
    Ok(sqlx::query_as(sqlx::AssertSqlSafe(sql)).bind(since).fetch_all(db.pool()).await?)
}

/// How many exports are waiting, being built, and past their expiry but not yet seen to be gone.
pub(crate) async fn backlog(db: &Db) -> Result<(i64, i64, i64)> {
    let counts = sqlx::query_as(
        "select (select count(*) from restante.export where state = 'PENDING'),
                (select count(*) from restante.export where state = 'RUNNING'),
                (select count(*) from restante.export where state = 'READY' and expires_at <= now())",
    );
    Ok(counts.fetch_one(db.pool()).await?)
}
