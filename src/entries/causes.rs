//! Causes: the entries of one source whose errors are the same but for their variable parts.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{CauseId, Failure, masking, survey};
use crate::{
    Error, Listing, Paging, Result, Time,
    actor::{Actor, Permission},
    audit::Event,
    db::{Db, LOCK_SPACE, Tx},
    filter::{Filter, Status},
    text,
};

/// Past this many, a source's new kinds of error share one last cause.
pub const MAX_PER_SOURCE: usize = 500;
const OVERFLOW: &str = "(other errors, past this source's limit of causes)";

/// Once this many causes differ in one and the same place, that place is taken to be a variable too.
const SIBLINGS: usize = 6;

#[derive(Clone, Debug, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct Cause {
    pub id: CauseId,
    pub source: String,
    pub title: String,
    pub error_type: String,
    /// The message, with `*` for its variable parts.
    pub pattern: String,
    pub note: Option<String>,
    /// How many entries match the filter.
    #[sqlx(default)]
    pub count: i64,
    #[sqlx(default)]
    pub unresolved: i64,
    #[schema(value_type = String, format = DateTime)]
    pub first_seen: Time,
    #[schema(value_type = String, format = DateTime)]
    pub last_seen: Time,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Counted {
    #[serde(flatten)]
    pub listing: Listing<Cause>,
    /// If not, only the newest matching entries were counted.
    pub is_exact: bool,
}

/// The causes of the entries that match, largest first. Sizes change, so the cursor is a place in that order.
pub async fn list(db: &Db, actor: &Actor, filter: &Filter, paging: Paging) -> Result<Counted> {
    actor.require(Permission::ReadEntries)?;
    let (limit, from) = (paging.limit()?, paging.cursor.unwrap_or(0).clamp(0, i32::MAX.into()));
    let (groups, is_exact) = survey::groups(db, filter).await?;
    let causes = counted(db, &groups).await?.into_iter().skip(from as usize).collect();
    Ok(Counted { listing: Listing::cut(causes, limit, |_| from + limit as i64), is_exact })
}

pub async fn get(db: &Db, actor: &Actor, id: CauseId) -> Result<(Cause, BTreeMap<Status, i64>)> {
    actor.require(Permission::ReadEntries)?;
    let mut cause = load(db, &[id]).await?.pop().ok_or_else(|| Error::NotFound(format!("cause {id}")))?;
    let tally = sqlx::query_as::<_, (Status, i64)>("select status, entries from restante.tally where cause_id = $1");
    let statuses: BTreeMap<_, _> = tally.bind(id).fetch_all(db.pool()).await?.into_iter().collect();
    statuses
        .iter()
        .filter(|(status, _)| **status != Status::Purged)
        .for_each(|(status, count)| cause.add(*status, *count));
    Ok((cause, statuses))
}

pub async fn set_note(db: &Db, actor: &Actor, id: CauseId, note: &str) -> Result<()> {
    actor.require(Permission::Operate)?;
    let mut tx = db.begin().await?;
    let update =
        sqlx::query("update restante.cause set note = $2 where id = $1").bind(id).bind(text::remark(Some(note))?);
    if update.execute(tx.sql()).await?.rows_affected() == 0 {
        return Err(Error::NotFound(format!("cause {id}")));
    }
    Event::new(actor, "cause.note", format!("cause {id}")).record(&tx).await?;
    tx.commit().await
}

impl Cause {
    fn add(&mut self, status: Status, count: i64) {
        self.count += count;
        self.unresolved += if status.is_unresolved() { count } else { 0 };
    }
}

pub(super) async fn counted(db: &Db, groups: &survey::Groups) -> Result<Vec<Cause>> {
    let ids: Vec<_> = groups.keys().map(|(cause, _)| *cause).collect();
    let mut causes: HashMap<_, _> = load(db, &ids).await?.into_iter().map(|cause| (cause.id, cause)).collect();
    for ((cause, status), count) in groups {
        causes.entry(*cause).and_modify(|cause| cause.add(*status, *count));
    }
    let mut causes: Vec<_> = causes.into_values().collect();
    causes.sort_by_key(|cause| (-cause.count, cause.id));
    Ok(causes)
}

async fn load(db: &Db, ids: &[CauseId]) -> Result<Vec<Cause>> {
    let query = sqlx::query_as(
        "select c.id, s.name as source, c.error_type, c.pattern, c.note,
                coalesce(nullif(concat_ws(': ', nullif(c.error_type, ''), nullif(c.pattern, '')), ''), '(no error given)') as title,
                coalesce(least(c.first_seen, recent.first), c.created_at) as first_seen,
                coalesce(greatest(c.last_seen, recent.last), c.created_at) as last_seen
         from restante.cause c
         join restante.source s on s.id = c.source_id
         left join (select cause_id, min(at) as first, max(at) as last
                    from restante.activity_change where failed > 0 group by 1) recent on recent.cause_id = c.id
         where c.id = any($1)",
    );
    Ok(query.bind(ids).fetch_all(db.pool()).await?)
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, sqlx::FromRow)]
struct Shape {
    source_id: i64,
    error_type: String,
    pattern: String,
}

impl Shape {
    fn of(source_id: i64, error: &Failure) -> Self {
        let error_type = text::start(error.kind.as_deref().unwrap_or_default().trim(), 200).to_owned();
        Self { source_id, error_type, pattern: masking::pattern(&error.message) }
    }

    fn fingerprint(&self) -> Vec<u8> {
        Sha256::digest(format!("{}\0{}\0{}", self.source_id, self.error_type, self.pattern))[..16].to_vec()
    }

    /// The positions of the words in which two patterns differ, if they are alike in type and length.
    fn differences(&self, other: &Self) -> Option<Vec<usize>> {
        let (ours, theirs) = (self.pattern.split(' '), other.pattern.split(' '));
        (self.error_type == other.error_type && ours.clone().count() == theirs.clone().count())
            .then(|| ours.zip(theirs).enumerate().filter(|(_, (a, b))| a != b).map(|(position, _)| position).collect())
    }
}

#[derive(sqlx::FromRow)]
struct Known {
    id: CauseId,
    general: bool,
    #[sqlx(flatten)]
    shape: Shape,
}

/// The cause of each error, given with its source. The causes cannot be removed until `tx` ends.
pub(super) async fn assign(tx: &mut Tx, errors: &[(i64, &Failure)]) -> Result<Vec<CauseId>> {
    let (mut seen, mut shapes) = (HashMap::new(), BTreeMap::new());
    let mut fingerprint_of = |(source, error): &(i64, &Failure)| {
        let shape = Shape::of(*source, error);
        shapes.entry(shape).or_insert_with_key(Shape::fingerprint).clone()
    };
    let fingerprints: Vec<Vec<u8>> = errors
        .iter()
        .map(|item| seen.entry((item.0, &item.1.kind, &item.1.message)).or_insert_with(|| fingerprint_of(item)).clone())
        .collect();

    let found = sqlx::query_as("select fingerprint, id from restante.cause where fingerprint = any($1) for key share");
    let found: Vec<(Vec<u8>, CauseId)> = found.bind(shapes.values().collect::<Vec<_>>()).fetch_all(tx.sql()).await?;
    let mut ids: HashMap<_, _> = found.into_iter().collect();

    // Shapes come in order of source, so every transaction takes these locks in the same order.
    let (mut locked, mut known) = (None, Vec::new());
    for (shape, fingerprint) in shapes {
        if ids.contains_key(&fingerprint) {
            continue;
        }
        if locked.replace(shape.source_id) != Some(shape.source_id) {
            let lock = sqlx::query("select pg_advisory_xact_lock($1, $2::int)").bind(LOCK_SPACE).bind(shape.source_id);
            lock.execute(tx.sql()).await?;
            let all = sqlx::query_as("select * from restante.cause where source_id = $1 order by id for key share");
            known = all.bind(shape.source_id).fetch_all(tx.sql()).await?;
        }
        ids.insert(fingerprint, place(tx, &mut known, shape).await?);
    }
    Ok(fingerprints.iter().map(|fingerprint| ids[fingerprint]).collect())
}

/// Finds or makes the cause for a shape that had none of its own.
async fn place(tx: &mut Tx, known: &mut Vec<Known>, mut shape: Shape) -> Result<CauseId> {
    let mut siblings = BTreeMap::<Vec<usize>, usize>::new();
    for cause in known.iter() {
        let Some(differences) = shape.differences(&cause.shape) else { continue };
        let words: Vec<_> = cause.shape.pattern.split(' ').collect();
        if differences.iter().all(|position| cause.general && words[*position] == "*") {
            return Ok(cause.id);
        }
        // One word, or two side by side as in a name, and no more than a third of the pattern.
        let is_one_place =
            matches!(differences[..], [_]) || matches!(differences[..], [first, second] if first + 1 == second);
        if is_one_place && differences.len() * 3 <= words.len() {
            *siblings.entry(differences).or_default() += 1;
        }
    }
    let varying = siblings.into_iter().find(|(_, count)| *count >= SIBLINGS);
    if let Some((positions, _)) = &varying {
        let word = |(position, word)| if positions.contains(&position) { "*" } else { word };
        shape.pattern = shape.pattern.split(' ').enumerate().map(word).collect::<Vec<_>>().join(" ");
    }
    if known.len() >= MAX_PER_SOURCE - 1 {
        shape = Shape { error_type: String::new(), pattern: OVERFLOW.into(), ..shape };
        if let Some(overflow) = known.iter().find(|cause| cause.shape == shape) {
            return Ok(overflow.id);
        }
    }
    let id = sqlx::query_scalar(
        "insert into restante.cause (source_id, fingerprint, error_type, pattern, general) values ($1, $2, $3, $4, $5)
         on conflict (fingerprint) do update set general = excluded.general returning id",
    )
    .bind(shape.source_id)
    .bind(shape.fingerprint())
    .bind(&shape.error_type)
    .bind(&shape.pattern)
    .bind(varying.is_some())
    .fetch_one(tx.sql())
    .await?;
    known.push(Known { id, general: varying.is_some(), shape });
    Ok(id)
}
