//! Delivers one source's due entries from this process.
//!
//! One transaction, the exchange, settles what has ended, renews the lease and claims more. Deliveries go on
//! meanwhile, from a queue that holds about a tenth of a second of work.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    claim::MOST_BYTES,
    desk::{Desk, LeaseId},
    settle::{Ending, Settlement},
};
use crate::{
    Error, Result,
    db::{Db, Topic},
    destinations::{Destination, Message},
    entries::EntryId,
};

const LEASE: Duration = Duration::from_secs(15);
const QUEUED_WORK: Duration = Duration::from_millis(100);
const MOST_QUEUED: usize = 2000;

/// An entry that has queued this long goes back, unspent, so that it can be purged or taken by another process.
const LONGEST_QUEUED: Duration = Duration::from_secs(2);

/// The longest wait between exchanges, and the longest that a result waits to be settled.
const HEARTBEAT: Duration = Duration::from_millis(500);
const PROMPTLY: Duration = Duration::from_millis(50);

/// Delivers until nothing of `source` is due, or until `stop` and the end of what is under way.
/// Returns how many deliveries it made.
pub async fn deliver(
    db: &Db,
    source: &str,
    destination: Arc<dyn Destination>,
    stop: &CancellationToken,
) -> Result<u64> {
    let mut courier = Courier {
        destination,
        queue: VecDeque::new(),
        flights: JoinSet::new(),
        ended: Vec::new(),
        slots: 0,
        bytes: 0,
        sent: 0,
    };
    let (mut wakeups, lease) = (db.subscribe(Topic::Deliveries), LeaseId::random());
    let (mut renewed, mut sent_before, mut is_new, mut has_failed) = (Instant::now(), 0, true, false);
    loop {
        let (began, is_stopping) = (Instant::now(), stop.is_cancelled() || has_failed);
        courier.hand_back(is_stopping);
        let pace = (courier.sent - sent_before) as f64 / (began - renewed).as_secs_f64().max(0.001);
        let request = Request {
            lease,
            is_new,
            is_stopping,
            ended: std::mem::take(&mut courier.ended),
            in_hand: courier.queue.len() + courier.flights.len(),
            busy_slots: courier.slots.max(courier.flights.len()),
            ahead: ((pace * QUEUED_WORK.as_secs_f64()) as usize).min(MOST_QUEUED),
            room: MOST_BYTES - courier.bytes,
        };
        sent_before = courier.sent;
        // Past the lease another worker may have these entries. Returning drops our deliveries.
        let lapsed = || Error::Conflict(format!("the lease on `{source}` lapsed"));
        let exchange = tokio::time::timeout_at(renewed + LEASE, exchange(db, source, &request));
        let mut next_exchange = began + HEARTBEAT;
        match courier.while_delivering(exchange, |_| false).await.and_then(Result::ok).ok_or_else(lapsed)? {
            Ok(Reply::Lapsed) => return Err(lapsed()),
            Ok(Reply::Finished) => return Ok(courier.sent),
            Ok(Reply::Go { slots, is_sending, messages, is_held_back }) => {
                (renewed, is_new, courier.slots) = (began, false, slots);
                courier.hand_back(!is_sending);
                courier.bytes += messages.iter().map(size).sum::<i64>();
                courier.queue.extend(messages.into_iter().map(|message| (began, message)));
                if is_held_back {
                    next_exchange = began + PROMPTLY;
                }
            }
            Err(error) if is_new => return Err(error),
            // The commit may have gone through, claiming entries that we never saw. Ending the lease frees them.
            Err(error) => {
                tracing::warn!(source, %error, "could not settle; trying again");
                courier.ended.extend(request.ended);
                has_failed = true;
                courier.hand_back(true);
                courier.while_delivering(sleep_until(next_exchange), |_| false).await;
                continue;
            }
        }
        let pause = async {
            tokio::select! {
                () = sleep_until(next_exchange) => {}
                _ = wakeups.changed() => {}
                () = stop.cancelled(), if !is_stopping => {}
            }
        };
        let is_time = |courier: &Courier| {
            !courier.ended.is_empty() && (courier.queue.len() <= request.ahead / 2 || began.elapsed() >= PROMPTLY)
        };
        courier.while_delivering(pause, is_time).await;
    }
}

fn size(message: &Message) -> i64 {
    message.body.as_ref().map_or(0, |body| body.len() as i64)
}

struct Courier {
    destination: Arc<dyn Destination>,
    queue: VecDeque<(Instant, Message)>,
    flights: JoinSet<(Settlement, i64)>,
    ended: Vec<Settlement>,
    /// This process's share of the source's concurrency.
    slots: usize,
    /// Of the bodies in the queue and in flight.
    bytes: i64,
    sent: u64,
}

impl Courier {
    /// Keeps the slots busy until `work` ends, or gives it up when `is_time` says so.
    async fn while_delivering<T>(
        &mut self,
        work: impl Future<Output = T>,
        is_time: impl Fn(&Self) -> bool,
    ) -> Option<T> {
        tokio::pin!(work);
        loop {
            while self.flights.len() < self.slots
                && let Some((_, message)) = self.queue.pop_front_if(|(claimed, _)| claimed.elapsed() < LEASE)
            {
                self.flights.spawn(send(self.destination.clone(), message));
            }
            if is_time(self) {
                return None;
            }
            tokio::select! {
                biased;
                output = &mut work => return Some(output),
                // A delivery that panicked settles nothing, and its entry lapses with the lease.
                Some(flight) = self.flights.join_next() => if let Ok((settlement, size)) = flight {
                    self.ended.push(settlement);
                    self.bytes -= size;
                    self.sent += 1;
                },
            }
        }
    }

    /// Gives up the entries that have queued too long, or all.
    fn hand_back(&mut self, all: bool) {
        while let Some((_, message)) = self.queue.pop_front_if(|(claimed, _)| all || claimed.elapsed() > LONGEST_QUEUED)
        {
            self.bytes -= size(&message);
            self.ended.push(Settlement { entry: EntryId(message.entry), ending: Ending::Unsent });
        }
    }
}

async fn send(destination: Arc<dyn Destination>, message: Message) -> (Settlement, i64) {
    let (started_at, clock) = (chrono::Utc::now(), Instant::now());
    let ending = Ending::Sent(destination.send(&message).await, Some((started_at, clock.elapsed())));
    (Settlement { entry: EntryId(message.entry), ending }, size(&message))
}

struct Request {
    lease: LeaseId,
    is_new: bool,
    is_stopping: bool,
    ended: Vec<Settlement>,
    /// Entries queued or in flight.
    in_hand: usize,
    /// The slots that may be in use until the reply is acted on.
    busy_slots: usize,
    /// How many entries to queue beyond the slots, and how many more bytes may be held.
    ahead: usize,
    room: i64,
}

enum Reply {
    Lapsed,
    Finished,
    Go {
        slots: usize,
        is_sending: bool,
        messages: Vec<Message>,
        /// Whether it had room for due entries that the rate or other processes kept from it.
        is_held_back: bool,
    },
}

async fn exchange(db: &Db, source: &str, request: &Request) -> Result<Reply> {
    let mut desk = Desk::open(db, source).await?;
    let (ours, others): (Vec<_>, Vec<_>) =
        desk.leases().await?.into_iter().partition(|(lease, _)| *lease == request.lease);
    if ours.is_empty() && !request.is_new {
        return Ok(Reply::Lapsed);
    }
    desk.settle(request.lease, &request.ended).await?;

    let concurrency = desk.source.policy().map_or(0, |policy| policy.concurrency as usize);
    let taken: usize = others.iter().map(|(_, slots)| *slots as usize).sum();
    let slots = concurrency.div_ceil(others.len() + 1).min(concurrency.saturating_sub(taken));
    let wanted = if slots == 0 { 0 } else { (slots + request.ahead).saturating_sub(request.in_hand).min(MOST_QUEUED) };
    let claim = if request.is_stopping { None } else { Some(desk.claim(request.lease, wanted, request.room).await?) };
    let (messages, has_more) = claim.map_or((Vec::new(), false), |claim| (claim.messages, claim.has_more));

    let reply = if request.in_hand == 0 && messages.is_empty() && !has_more {
        desk.release(request.lease).await?;
        Reply::Finished
    } else {
        desk.hold(request.lease, slots.max(request.busy_slots), LEASE).await?;
        let is_held_back = has_more && (messages.len() < wanted || slots < concurrency.div_ceil(others.len() + 1));
        Reply::Go { slots, is_sending: desk.is_sending(), messages, is_held_back }
    };
    desk.close().await?;
    Ok(reply)
}
