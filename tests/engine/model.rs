//! Random reports, claims, lapses, settlements, operations and retention, against a simple model.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use restante_engine::{
    entries::{
        EntryId,
        Status::{self, Dead, Purged, Resolved, Retrying, Waiting},
        retention::{Retention, enforce},
        rollups,
    },
    operations::{self, Action, Operation},
    retry::{
        self,
        pull::{Batch, PullResult},
    },
};
use serde_json::json;

use crate::world::{PULL, World, admin};

const MAX_ATTEMPTS: i32 = 3;

#[derive(Clone, Debug)]
struct Entry {
    status: Status,
    attempts: i32,
    key: Option<u8>,
    body: u32,
    was_resolved: bool,
    /// While an operation's attempt is owed: the status that it came from, and how often its worker died.
    by_hand: Option<(Status, i32)>,
    reported: bool,
}

impl Entry {
    fn follow_policy(&mut self) {
        self.status = if self.attempts < MAX_ATTEMPTS { Waiting } else { Dead };
    }

    /// `None` is a lapse.
    fn settle(&mut self, result: Option<PullResult>) {
        let reported = std::mem::take(&mut self.reported);
        match (result, self.by_hand.take()) {
            (Some(PullResult::Rejected), _) => self.status = Dead,
            (Some(PullResult::Delivered), _) if !reported => self.status = Resolved,
            (None, Some((prior, lapses @ ..3))) if !reported => {
                (self.status, self.by_hand) = (Waiting, Some((prior, lapses + 1)))
            }
            (_, Some((Dead, _))) => self.status = Dead,
            _ => self.follow_policy(),
        }
    }
}

struct Run {
    world: World,
    random: StdRng,
    model: BTreeMap<EntryId, Entry>,
    /// The entry that each key last made.
    keys: BTreeMap<u8, EntryId>,
    leases: Vec<Batch>,
    lapsed: Vec<Batch>,
    drafts: Vec<(Operation, Vec<EntryId>)>,
}

impl Run {
    fn pick(&mut self) -> Option<EntryId> {
        self.model.keys().copied().collect::<Vec<_>>().choose(&mut self.random).copied()
    }

    async fn report(&mut self) {
        let key = self.random.random_bool(0.5).then(|| self.random.random_range(0..12_u8));
        let body = key.map_or_else(|| self.random.random_range(100..u32::MAX), u32::from);
        let retry_of = self.pick().filter(|_| key.is_none() && self.random.random_bool(0.5));
        let error = ["a", "b", "c"].choose(&mut self.random);
        let id = self
            .world
            .report(json!({ "source": "orders", "key": key, "payload": body, "retry_of": retry_of, "error": error }))
            .await;

        let existing = retry_of.or(key.and_then(|key| self.keys.get(&key).copied()));
        match existing.and_then(|id| Some((id, self.model.get_mut(&id)?))).filter(|(_, entry)| entry.status != Purged) {
            Some((expected, entry)) => {
                assert_eq!(id, expected);
                match entry.status {
                    Resolved => entry.follow_policy(),
                    Retrying => entry.reported = true,
                    _ => {}
                }
            }
            None => {
                let entry = Entry {
                    status: Waiting,
                    attempts: 0,
                    key,
                    body,
                    was_resolved: false,
                    by_hand: None,
                    reported: false,
                };
                self.keys.extend(entry.key.map(|key| (key, id)));
                assert!(self.model.insert(id, entry).is_none());
            }
        }
    }

    async fn claim(&mut self) {
        self.world.make_due().await;
        let (limit, waiting) =
            (self.random.random_range(1..5), self.model.values().filter(|entry| entry.status == Waiting).count());
        let batch = self.world.claim(limit).await;
        assert_eq!(batch.items.len(), limit.min(waiting));
        for item in &batch.items {
            let entry = self.model.get_mut(&item.id).unwrap();
            assert_eq!(
                (entry.status, entry.attempts + 1, entry.body.to_string()),
                (Waiting, item.attempt, item.payload.as_ref().unwrap().to_string())
            );
            (entry.status, entry.attempts) = (Retrying, item.attempt);
        }
        self.leases.extend(batch.lease.map(|_| batch.clone()));
    }

    async fn settle(&mut self) {
        if let Some(stale) = self.lapsed.choose(&mut self.random) {
            assert!(self.world.settle(stale, PullResult::Delivered).await.is_err());
        }
        let Some(batch) = self.leases.pop() else { return };
        let result = *PullResult::ALL.choose(&mut self.random).unwrap();
        assert_eq!(self.world.settle(&batch, result).await.unwrap().settled.len(), batch.items.len());
        batch.items.iter().for_each(|item| self.model.get_mut(&item.id).unwrap().settle(Some(result)));
    }

    async fn lapse(&mut self) {
        self.world.lapse_leases().await;
        retry::rescue(&self.world.db).await.unwrap();
        for batch in self.leases.drain(..) {
            batch.items.iter().for_each(|item| self.model.get_mut(&item.id).unwrap().settle(None));
            self.lapsed.push(batch);
        }
    }

    fn allows(action: Action, status: Status) -> bool {
        match action {
            Action::Retry | Action::Resolve => matches!(status, Dead | Waiting),
            Action::Purge => !matches!(status, Retrying | Purged),
            Action::Restore | Action::Erase => status == Purged,
        }
    }

    async fn preview(&mut self) {
        let (action, mut ids) =
            (*Action::ALL.choose(&mut self.random).unwrap(), (0..6).filter_map(|_| self.pick()).collect::<Vec<_>>());
        let filter = format!("id:0{}", ids.iter().map(|id| format!(",{id}")).collect::<String>());
        ids.sort();
        ids.dedup();
        ids.retain(|id| Self::allows(action, self.model[id].status));
        let draft = self.world.draft(action, &filter).await.unwrap();
        assert_eq!(draft.count as usize, ids.len());
        self.drafts.insert(0, (draft, ids));
    }

    async fn confirm(&mut self) {
        let Some((draft, ids)) = self.drafts.pop() else { return };
        self.world.start(&draft).await;
        for id in ids {
            let Some(entry) = self.model.get_mut(&id).filter(|entry| Self::allows(draft.action, entry.status)) else {
                continue;
            };
            let prior = entry.by_hand.take().map_or(entry.status, |(prior, _)| prior);
            match draft.action {
                Action::Retry => (entry.status, entry.by_hand) = (Waiting, Some((prior, 0))),
                Action::Resolve => entry.status = Resolved,
                Action::Purge => (entry.was_resolved, entry.status) = (entry.status == Resolved, Purged),
                Action::Restore => entry.status = if entry.was_resolved { Resolved } else { Dead },
                Action::Erase => drop(self.model.remove(&id)),
            }
        }
    }

    async fn retention(&mut self) {
        self.world.sql("update restante.entry set changed_at = now() - interval '1 year'").await;
        enforce(&self.world.db, &Retention::default()).await.unwrap();
        self.model.retain(|_, entry| !matches!(entry.status, Resolved | Purged));
    }

    async fn step(&mut self) {
        match self.random.random_range(0..100) {
            0..28 => self.report().await,
            28..46 => self.claim().await,
            46..60 => self.settle().await,
            60..65 => self.lapse().await,
            65..78 => self.preview().await,
            78..91 => self.confirm().await,
            91..93 => self.retention().await,
            93..96 => self.world.sql("select setval('restante.entry_id', nextval('restante.entry_id') + 100000)").await,
            _ => drop(rollups::fold(&self.world.db).await.unwrap()),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_no_status_is_illegal_and_the_rollups_never_drift() {
    let run = async |seed| {
        let (model, keys, leases, lapsed, drafts) = Default::default();
        let mut run = Run {
            world: World::new(PULL).await,
            random: StdRng::seed_from_u64(seed),
            model,
            keys,
            leases,
            lapsed,
            drafts,
        };
        for step in 0..300 {
            run.step().await;
            let stored = sqlx::query_as("select id, status, attempts from restante.entry order by id");
            let stored: Vec<(EntryId, Status, i32)> = stored.fetch_all(run.world.db.pool()).await.unwrap();
            let expected: Vec<_> = run.model.iter().map(|(id, entry)| (*id, entry.status, entry.attempts)).collect();
            assert_eq!(stored, expected, "seed {seed}, step {step}");
            run.world.assert_consistent().await;
        }
        for operation in operations::list(&run.world.db, &admin(), Default::default()).await.unwrap().items {
            let outcomes = operation.outcomes;
            assert!(
                [outcomes.succeeded, outcomes.failed, outcomes.skipped, outcomes.pending]
                    .iter()
                    .all(|count| *count >= 0),
                "{outcomes:?}"
            );
        }
    };
    futures::future::join_all((0..4).map(run)).await;
}
