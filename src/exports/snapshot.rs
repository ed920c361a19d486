//! Reads a recipe's rows and file keys into the spool, all from one snapshot, and lets the snapshot go.

use std::{
    fs::File,
    io::{BufWriter, Seek, Write},
    time::Instant,
};

use futures::TryStreamExt;
use sqlx::{AssertSqlSafe, Column, Connection, Executor, PgConnection, SqlSafeStr, Statement, postgres::PgArguments};

use super::{
    Exports,
    package::Job,
    piece::{Piece, spool_failed},
    recipe::{ENTRIES, Param, ParamType, subquery},
    request::{entries_filter, subject_in},
    tables::{Table, render_json},
};
use crate::{Error, Result, Time, entries::query::Query, error::describe_sql};

pub(super) struct Snapshot {
    pub taken_at: Time,
    pub held_ms: i64,
    /// Each with its number of rows.
    pub tables: Vec<(Piece, u64)>,
    /// For each group, a file of JSON lines `[key, name]`.
    pub file_lists: Vec<(String, File)>,
}

/// TRUNCATE, a rewriting ALTER and a dropped partition all escape a snapshot until their table is locked.
/// The catalog as the snapshot sees it then disagrees with the catalog as it is.
const CHANGED_TABLE: &str = "
    select l.relation::regclass::text from pg_locks l left join pg_class c on c.oid = l.relation
    where l.pid = pg_backend_pid() and l.locktype = 'relation' and l.relation >= 16384
      and (c.relkind in ('r', 'm') and c.relfilenode <> pg_relation_filenode(c.oid)
           or c.oid is null and (pg_identify_object('pg_class'::regclass, l.relation, 0)).type = 'table' and not exists (
                  select from pg_partition_ancestors(l.relation) offset 1)
           or c.relkind = 'p' and exists (
                  select from pg_inherits i where i.inhparent = c.oid
                  and not exists (select from pg_partition_ancestors(i.inhrelid) offset 1)))
    limit 1";

pub(super) fn file_query(query: &str) -> String {
    format!(
        "select json_build_array(key::text, coalesce(name::text, key::text))::text from {} where key is not null",
        subquery(query)
    )
}

/// The columns that a recipe's query gives.
pub(super) async fn columns(connection: &mut PgConnection, sql: String, params: &[Param]) -> sqlx::Result<Vec<String>> {
    let type_of = |param: &Param| match param.kind {
        ParamType::Integer => "int8",
        ParamType::Boolean => "bool",
        ParamType::Timestamp => "timestamptz",
        other => other.as_str(),
    };
    let types: Vec<_> = params.iter().map(|param| sqlx::postgres::PgTypeInfo::with_name(type_of(param))).collect();
    let statement = connection.prepare_with(AssertSqlSafe(sql).into_sql_str(), &types).await?;
    let columns: Vec<_> = statement.columns().iter().map(|column| column.name().to_owned()).collect();
    // Most readers of JSON would keep only the last of the two.
    match columns.iter().enumerate().find(|(index, name)| columns[..*index].contains(name)) {
        Some((_, name)) => {
            Err(sqlx::Error::InvalidArgument(format!("two columns are named {name}; rename one with AS")))
        }
        None => Ok(columns),
    }
}

/// Says which part of the recipe a database error is about.
fn about(what: &str) -> impl Fn(Error) -> Error {
    move |error| match &error {
        _ if error.is_timeout() => too_slow(),
        Error::Sql(cause) => Error::Unavailable(format!("reading {what} failed: {}", describe_sql(cause))),
        _ => error,
    }
}

fn too_slow() -> Error {
    Error::Unavailable("reading the rows took longer than the recipe's `timeout`; an admin can raise it".into())
}

impl Exports {
    pub(super) async fn snapshot(&self, job: &Job) -> Result<Snapshot> {
        tokio::time::timeout(job.recipe.timeout.0, self.read(job)).await.map_err(|_| too_slow())?
    }

    async fn read(&self, job: &Job) -> Result<Snapshot> {
        let (recipe, database) = (&job.recipe, about("the database"));
        let (params, arguments) = recipe.bind(&job.export.params)?;
        let mut tables = Vec::new();
        if job.export.recipe == ENTRIES {
            tables.push(Table::of_entries(Query::compile(&self.db, &entries_filter(&params)?).await?));
        }
        // Not the pool's, so that giving up closes it, which ends its query and its snapshot.
        let mut connection = self.pool(recipe).acquire().await.map_err(|error| database(error.into()))?.detach();
        let (started, taken_at) = (Instant::now(), begin(&mut connection, job).await.map_err(&database)?);

        // Preparing a query locks its tables, so all are locked before the first is read.
        for (name, query) in &recipe.tables {
            let columns = columns(&mut connection, format!("select * from {}", subquery(query)), &recipe.params).await;
            let columns = columns.map_err(|error| about(&format!("the table `{name}`"))(error.into()))?;
            let sql = format!("select row_to_json(restante_row.*)::text from {}", subquery(query));
            tables.push(Table { name: name.clone(), sql, arguments: arguments.clone(), columns, render: render_json });
        }
        for (name, group) in &recipe.files {
            let prepared = columns(&mut connection, file_query(&group.query), &recipe.params).await;
            prepared.map_err(|error| about(&format!("the files `{name}`"))(error.into()))?;
        }
        subject_in(&mut connection, recipe, &params, arguments.clone()).await?;

        let mut snapshot = Snapshot { taken_at, held_ms: 0, tables: Vec::new(), file_lists: Vec::new() };
        for table in tables {
            let what = format!("the table `{}`", table.name);
            let (pieces, rows) = table.read(&mut connection, job).await.map_err(about(&what))?;
            snapshot.tables.extend(pieces.into_iter().map(|piece| (piece, rows)));
        }
        for (name, group) in &recipe.files {
            let list = list_files(&mut connection, job, &group.query, arguments.clone()).await;
            snapshot.file_lists.push((name.clone(), list.map_err(about(&format!("the files `{name}`")))?));
        }
        let changed = sqlx::query_scalar::<_, String>(CHANGED_TABLE).fetch_optional(&mut connection).await;
        if let Some(table) = changed.map_err(|error| database(error.into()))? {
            return Err(Error::Unavailable(format!(
                "the table {table} was emptied or rebuilt while it was being read; ask again"
            )));
        }
        connection.execute("commit").await.map_err(|error| database(error.into()))?;
        snapshot.held_ms = started.elapsed().as_millis() as i64;
        drop(connection.close().await);
        Ok(snapshot)
    }
}

async fn begin(connection: &mut PgConnection, job: &Job) -> Result<Time> {
    // With `row_security` off, rows that a policy would hide are an error instead of a shorter package.
    let limit = job.recipe.timeout.0.as_millis().clamp(1, i32::MAX as u128);
    let begin = format!(
        "begin isolation level repeatable read read only;
         set local statement_timeout = {limit}; set local idle_in_transaction_session_timeout = {limit};
         set local row_security = off; set local timezone = 'UTC'; set local bytea_output = 'hex'"
    );
    sqlx::raw_sql(AssertSqlSafe(begin)).execute(&mut *connection).await?;
    Ok(sqlx::query_scalar("select clock_timestamp()").fetch_one(connection).await?)
}

async fn list_files(connection: &mut PgConnection, job: &Job, query: &str, arguments: PgArguments) -> Result<File> {
    let mut list = BufWriter::new(tempfile::tempfile_in(&job.spool).map_err(spool_failed)?);
    let mut rows =
        sqlx::query_scalar_with::<_, String, _>(AssertSqlSafe(file_query(query)), arguments).fetch(connection);
    while let Some(line) = rows.try_next().await? {
        writeln!(list, "{line}").map_err(spool_failed)?;
    }
    let mut list = list.into_inner().map_err(|error| spool_failed(error.into_error()))?;
    list.rewind()?;
    Ok(list)
}
