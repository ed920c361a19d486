//! What a retry's failed attempts were told, grouped as errors are.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{OperationId, missing};
use crate::{
    Result,
    actor::{Actor, Permission},
    db::Db,
    entries::masking,
};

const MOST_REPLIES: usize = 5;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[schema(as = FailureReply)]
pub struct Reply {
    /// With `*` where the replies differ, as in an id.
    pub reply: String,
    pub count: i64,
}

/// The commonest replies to failed attempts among the operation's first thousand entries.
pub async fn failures(db: &Db, actor: &Actor, id: OperationId) -> Result<Vec<Reply>> {
    actor.require(Permission::ReadEntries)?;
    let first = "select (select acted from restante.operation_batch where operation_id = $1 and position = 0)
                 from restante.operation where id = $1";
    let ids: Option<Vec<i64>> =
        sqlx::query_scalar(first).bind(id).fetch_optional(db.pool()).await?.ok_or_else(|| missing(id))?;
    let replies = sqlx::query_as(
        "select reply, count(*) from restante.attempt
         where entry_id = any($2) and operation_id = $1 and result in ('failed', 'rejected') group by 1",
    );
    let replies: Vec<(String, i64)> = replies.bind(id).bind(ids.unwrap_or_default()).fetch_all(db.pool()).await?;
    let mut groups = BTreeMap::<String, Reply>::new();
    for (reply, count) in replies {
        // The status stays, though it is a number.
        let (status, rest) = reply.split_at_checked(9).filter(|_| reply.starts_with("HTTP ")).unwrap_or(("", &reply));
        let pattern = format!("{status}{}", masking::pattern(rest));
        let merge = |group: &mut Reply| *group = Reply { reply: pattern.clone(), count: group.count + count };
        groups.entry(pattern.clone()).and_modify(merge).or_insert(Reply { reply, count });
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| -group.count);
    let others: i64 = groups.drain(MOST_REPLIES.min(groups.len())..).map(|group| group.count).sum();
    groups.extend((others > 0).then(|| Reply { reply: "(others)".into(), count: others }));
    Ok(groups)
}
