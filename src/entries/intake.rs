//! Takes reports from callers. Small requests that wait at the same moment share one commit.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::sync::{Semaphore, oneshot};

use super::{EntryId, MAX_BODY, MAX_REPORTS, Report, store::store};
use crate::{
    Error, Result,
    accounts::tokens::Remembered,
    actor::{AccountId, Actor, Permission},
    db::Db,
    text,
};

/// How many commits may be under way. Small requests take fewer, so that more of them share each.
const WRITERS: usize = 3;
/// Requests stop joining a commit when it has this many reports.
const SHARED: usize = 500;
/// A small commit that takes longer than this is waiting for something, and lets the next one past.
const HELD_UP: Duration = Duration::from_millis(20);
/// Storing runs the same few statements for ever, and for a handful of reports, planning them is most of its work.
const PLAN_ONCE: &str = "set local plan_cache_mode = force_generic_plan";

struct Request {
    account: Option<AccountId>,
    reports: Vec<Report>,
    answer: oneshot::Sender<Result<Vec<EntryId>>>,
}

#[derive(Clone)]
pub struct Intake {
    db: Db,
    waiting: Arc<Mutex<VecDeque<Request>>>,
    writers: Arc<Semaphore>,
    /// Held by the commits that small requests are waiting behind.
    gathering: Arc<Semaphore>,
    pub tokens: Arc<Remembered>,
}

impl Intake {
    pub fn new(db: Db) -> Self {
        Self {
            db,
            waiting: Arc::default(),
            writers: Arc::new(Semaphore::new(WRITERS)),
            gathering: Arc::new(Semaphore::new(WRITERS - 1)),
            tokens: Arc::default(),
        }
    }

    /// Stores all of the reports or none, and returns the entry of each once that is committed.
    pub async fn report(&self, actor: &Actor, reports: Vec<Report>) -> Result<Vec<EntryId>> {
        actor.require(Permission::Report)?;
        if reports.len() > MAX_REPORTS
            || reports.iter().any(|report| report.body.as_ref().is_some_and(|body| body.len() > MAX_BODY))
        {
            return Err(Error::TooLarge("the limits are 10,000 entries a request and 16 MiB a body".into()));
        }
        for run in reports.chunk_by(|a, b| a.source == b.source) {
            actor.require_source(&text::name("the source", &run[0].source)?)?;
        }
        if reports.is_empty() {
            return Ok(Vec::new());
        }
        let is_small = reports.len() < SHARED / 10;
        let (answer, answered) = oneshot::channel();
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).push_back(Request {
            account: actor.account,
            reports,
            answer,
        });
        // In a task of its own, so that a caller who hangs up does not take others' reports along.
        tokio::spawn(self.clone().take_turn(is_small));
        answered.await.map_err(std::io::Error::other)?
    }

    async fn take_turn(self, is_small: bool) {
        let gathering = if is_small { self.gathering.acquire().await.ok() } else { None };
        let _turn = self.writers.acquire().await;
        let mut write = std::pin::pin!(self.write());
        if gathering.is_none() || tokio::time::timeout(HELD_UP, &mut write).await.is_err() {
            drop(gathering);
            write.await;
        }
    }

    async fn write(&self) {
        let mut requests = self.next_requests();
        if requests.len() > 1 {
            match self.commit(&requests).await {
                Ok(mut ids) => {
                    for Request { reports, answer, .. } in requests.drain(..) {
                        drop(answer.send(Ok(ids.drain(..reports.len()).collect())));
                    }
                }
                // PostgreSQL refused, so nothing was stored, and one request alone may be at fault.
                Err(error) if error.sql_state().is_some() || matches!(error, Error::Unauthenticated(_)) => {}
                Err(error) => {
                    for request in requests.drain(..) {
                        drop(request.answer.send(Err(Error::Unavailable(error.to_string()))));
                    }
                }
            }
        }
        for request in requests {
            let outcome = self.commit(std::slice::from_ref(&request)).await;
            drop(request.answer.send(outcome));
        }
    }

    fn next_requests(&self) -> Vec<Request> {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut requests, mut reports) = (Vec::new(), 0);
        while let Some(request) = waiting.pop_front_if(|next| reports == 0 || reports + next.reports.len() <= SHARED) {
            reports += request.reports.len();
            requests.push(request);
        }
        requests
    }

    async fn commit(&self, requests: &[Request]) -> Result<Vec<EntryId>> {
        let reports: Vec<_> = requests.iter().flat_map(|request| &request.reports).collect();
        let accounts: Vec<_> = requests.iter().filter_map(|request| request.account).collect();
        let mut tries = 0;
        loop {
            tries += 1;
            let mut tx = self.db.begin_by_key(PLAN_ONCE).await?;
            self.tokens.confirm(&mut tx, &accounts).await?;
            match store(&mut tx, &reports).await {
                Ok(stored) => return stored.commit(&self.db, tx).await,
                // A deadlock, or a partition dropped under ids that were reserved long ago.
                Err(error) if tries < 5 && matches!(error.sql_state().as_deref(), Some("40P01" | "23514")) => {}
                Err(error) => return Err(error),
            }
        }
    }
}
