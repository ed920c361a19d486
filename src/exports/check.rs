//! Tries recipes and the package store against the real things, without exporting anything.

use futures::StreamExt;
use sqlx::Connection;

use super::{
    Exports, Param, ParamType, Recipe,
    recipe::subquery,
    snapshot::{columns, file_query},
};
use crate::{Error, Result, error::describe_sql};

/// Tables with a foreign key to one that this session has locked, which it has not locked itself.
const FORGOTTEN: &str = "
    with used as (select relation from pg_locks where pid = pg_backend_pid() and locktype = 'relation')
    select distinct k.conrelid::regclass::text, c.relname::text, k.confrelid::regclass::text
    from pg_constraint k join pg_class c on c.oid = k.conrelid
    where k.contype = 'f' and not c.relispartition and k.conparentid = 0
      and k.confrelid in (select * from used) and k.conrelid not in (select * from used)
    order by 1, 3";

impl Exports {
    /// Prepares each of the recipe's queries, and returns warnings about tables that it may have forgotten.
    pub(crate) async fn check_recipe(&self, recipe: &Recipe) -> Result<Vec<String>> {
        let failed = |what: &str, error: sqlx::Error| Error::Invalid(format!("{what}: {}", describe_sql(&error)));
        let mut connection = self.pool(recipe).acquire().await.map_err(|error| failed("its database", error))?.detach();
        let mut tx = connection.begin().await?;
        let all_of = |query: &String| format!("select * from {}", subquery(query));
        let tables = recipe.tables.iter().map(|(name, query)| (format!("tables.{name}"), all_of(query)));
        let files = recipe.files.iter().map(|(name, group)| (format!("files.{name}"), file_query(&group.query)));
        for (what, sql) in tables.chain(files).collect::<Vec<_>>() {
            columns(&mut tx, sql, &recipe.params).await.map_err(|error| failed(&what, error))?;
        }
        let forgotten: Vec<(String, String, String)> = sqlx::query_as(FORGOTTEN).fetch_all(&mut *tx).await?;
        if let Some(query) = &recipe.subject {
            columns(&mut tx, all_of(query), &recipe.params).await.map_err(|error| failed("subject", error))?;
        }
        for param in &recipe.params {
            if let Some(query) = &param.lookup {
                let (sql, pattern) = (
                    format!("select value, label from {}", subquery(query)),
                    Param { kind: ParamType::Text, ..param.clone() },
                );
                columns(&mut tx, sql, &[pattern])
                    .await
                    .map_err(|error| failed(&format!("the lookup of {}", param.name), error))?;
            }
        }
        let is_intended = |names: [&String; 2]| {
            recipe.left_out.iter().any(|left_out| names.iter().any(|name| name.eq_ignore_ascii_case(left_out)))
        };
        let forgotten = forgotten.into_iter().filter(|(table, bare_name, _)| !is_intended([table, bare_name]));
        let forgotten = forgotten
            .map(|(table, _, parent)| format!("{table} refers to {parent}, but is neither exported nor in `left_out`"));
        Ok(forgotten.collect())
    }

    /// Writes, reads and destroys a small object, which takes every permission that a package does.
    pub(crate) async fn check_store(&self, name: Option<&String>) -> Result<()> {
        let ((store, _), key) =
            (self.store_for_writing(name).await?, format!("check-{}", hex::encode(rand::random::<[u8; 12]>())));
        let written = store.write(&key, futures::stream::iter([Ok("check".into())]).boxed()).await;
        let read = store.read(&key, Some(0..1)).await.map(drop);
        written.and(read).and(store.destroy(&key).await)
    }
}
