use restante_engine::{
    Error,
    actor::{Actor, Role},
    entries::{EntryId, Status},
    operations::{self, Action, Draft, Outcomes, Start, State},
    retry::{self, pull::PullResult},
};

use crate::{
    receiver::{Receiver, code},
    world::{BY_HAND, PULL, World, admin},
};

#[tokio::test]
async fn a_typo_or_an_empty_filter_purges_nothing() {
    let world = World::new("").await;
    world.orders(3).await;
    let Err(Error::Filter(fault)) = world.draft(Action::Purge, "sorce:orders").await else { panic!("it was taken") };
    assert_eq!((fault.position, fault.suggestion.as_deref()), (0, Some("source")));
    assert!(matches!(world.draft(Action::Purge, "  ").await, Err(Error::Invalid(_))));
    assert_eq!(world.draft(Action::Purge, "*").await.unwrap().count, 3);
    assert_eq!(world.find("*").await.len(), 3);
}

#[tokio::test]
async fn only_the_previewed_entries_are_touched_and_only_if_their_status_still_allows() {
    let world = World::new(PULL).await;
    let ids = world.orders(100).await;
    let preview = world.draft(Action::Purge, "source:orders").await.unwrap();
    world.make_due().await;
    world.claim(1).await;
    world.orders(5000).await;
    let done = world.start(&preview).await;

    assert_eq!(
        (done.state, done.outcomes),
        (State::Done, Outcomes { succeeded: 99, skipped: 1, ..Default::default() })
    );
    assert_eq!(world.find("status:purged").await, ids[1..]);
    assert!(matches!(
        operations::start(&world.db, &admin(), done.id, &Start::default()).await,
        Err(Error::Conflict(_))
    ));
    world.assert_consistent().await;
}

#[tokio::test]
async fn a_retry_skips_resolved_entries_and_says_so_unless_they_are_asked_for() {
    let world = World::new(BY_HAND).await;
    world.orders(10).await;
    world.report(serde_json::json!({ "source": "crm", "payload": 1 })).await;
    world.operate(Action::Resolve, "payload.n<8").await;
    let preview = world.draft(Action::Retry, "source:orders,crm").await.unwrap();
    let skipped: Vec<_> =
        preview.preview.skipped.iter().map(|skipped| (skipped.reason.as_str(), skipped.count)).collect();
    assert_eq!((preview.count, skipped), (2, vec![("already resolved", 8), ("crm has no destination", 1)]));
    assert_eq!(world.draft(Action::Retry, "status:resolved").await.unwrap().count, 8);
    assert_eq!(world.draft(Action::Retry, "-status:resolved").await.unwrap().count, 2);
}

#[tokio::test]
async fn restore_gives_back_resolved_or_dead_and_erase_leaves_nothing() {
    let world = World::new(PULL).await;
    let ids = world.orders(2).await;
    world.make_due().await;
    world.settle(&world.claim(1).await, PullResult::Delivered).await.unwrap();
    world.operate(Action::Purge, "*").await;
    assert_eq!(
        (world.find("*").await, world.find(&format!("id:{} OR source:orders", ids[1])).await),
        (vec![], vec![ids[1]])
    );
    world.operate(Action::Restore, "status:purged").await;
    assert_eq!([world.standing(ids[0]).await.0, world.standing(ids[1]).await.0], [Status::Resolved, Status::Dead]);
    assert_eq!(
        world.entry(ids[1]).await.actions.iter().map(|action| action.action.as_str()).collect::<Vec<_>>(),
        ["purge", "restore"]
    );

    assert_eq!(world.operate(Action::Erase, "*").await.count, 0);
    world.operate(Action::Purge, "*").await;
    let (erase, operator) =
        (world.draft(Action::Erase, "status:purged").await.unwrap(), Actor { roles: vec![Role::Operator], ..admin() });
    assert!(matches!(
        operations::start(&world.db, &operator, erase.id, &Start::default()).await,
        Err(Error::Forbidden(_))
    ));
    world.start(&erase).await;
    assert_eq!(
        world.number("(select count(*) from restante.entry_content) + (select count(*) from restante.attempt)").await,
        0
    );
    world.assert_consistent().await;
}

#[tokio::test]
async fn a_large_retry_halts_if_its_trial_fails_and_can_be_resumed() {
    let world = World::new(BY_HAND).await;
    world.orders(150).await;
    let operation = world.operate(Action::Retry, "*").await;
    world.settle(&world.claim(9).await, PullResult::Delivered).await.unwrap();
    let rest = world.claim(1000).await;
    assert_eq!((rest.items.len(), world.advance(&operation).await.state), (11, State::Running));
    world.settle(&rest, PullResult::Failed).await.unwrap();
    let halted = world.advance(&operation).await;
    assert_eq!(
        (halted.state, halted.outcomes),
        (State::Halted, Outcomes { succeeded: 9, failed: 11, skipped: 0, pending: 130 })
    );
    assert!(world.claim(1000).await.items.is_empty());

    world.start(&operation).await;
    world.settle(&world.claim(1000).await, PullResult::Delivered).await.unwrap();
    let done = world.advance(&operation).await;
    assert_eq!(
        (done.state, done.outcomes.succeeded, world.find("status:dead attempts:1").await.len()),
        (State::Done, 139, 11)
    );
}

#[tokio::test]
async fn a_second_trial_is_judged_by_its_own_outcomes() {
    let world = World::new(BY_HAND).await;
    world.orders(150).await;
    let operation = world.operate(Action::Retry, "*").await;
    world.settle(&world.claim(1000).await, PullResult::Failed).await.unwrap();
    assert_eq!(world.advance(&operation).await.state, State::Halted);

    operations::start(&world.db, &admin(), operation.id, &Start { trial: Some(5), ..Start::default() }).await.unwrap();
    world.settle(&world.claim(1000).await, PullResult::Delivered).await.unwrap();
    assert_eq!((world.advance(&operation).await.state, world.claim(1000).await.items.len()), (State::Running, 125));
}

#[tokio::test]
async fn a_status_that_one_alternative_names_is_not_opened_to_the_others() {
    let world = World::new(BY_HAND).await;
    let ids = world.orders(3).await;
    world.operate(Action::Resolve, "payload.n<2").await;
    let retry = world.draft(Action::Retry, "(status:resolved payload.n:0) OR payload.n>0").await.unwrap();
    assert_eq!(retry.preview.sample, [ids[0], ids[2]]);

    world.operate(Action::Purge, "*").await;
    for q in ["(status:purged payload.n:0) OR payload.n:1", "source:orders ((status:purged payload.n:0) OR attempts:0)"]
    {
        assert_eq!(world.draft(Action::Erase, q).await.unwrap().preview.sample, ids[..1], "{q}");
    }
}

#[tokio::test]
async fn undoing_a_purge_leaves_what_another_purged() {
    let world = World::new("").await;
    let ids = world.orders(3).await;
    let purge = world.draft(Action::Purge, "*").await.unwrap();
    world.operate(Action::Purge, "payload.n:0").await;
    world.start(&purge).await;
    operations::undo(&world.db, &admin(), purge.id).await.unwrap();
    assert_eq!(world.find("status:dead").await, ids[1..]);
}

#[tokio::test]
async fn a_trial_that_passes_goes_on_by_itself() {
    let receiver = Receiver::answering(200).await;
    let world = World::new(&receiver.source("orders", "retry = { max_attempts = 0 }")).await;
    world.orders(2500).await;
    let operation = world.operate(Action::Retry, "*").await;
    assert_eq!(world.deliver("orders").await, 20);
    world.advance(&operation).await;
    assert_eq!(world.deliver("orders").await, 2480);
    assert_eq!(world.advance(&operation).await.state, State::Done);
    assert_eq!(world.find(&format!("operation:{} status:resolved", operation.id)).await.len(), 2500);
}

#[tokio::test]
async fn cancelling_puts_unsent_entries_back_as_they_were() {
    let mut world = World::new(BY_HAND).await;
    let dead = world.orders(3).await;
    world.configure(PULL).await;
    let waiting = world.orders(2).await;
    let operation = world.operate(Action::Retry, "*").await;
    let under_way = world.claim(1).await;
    operations::cancel(&world.db, &admin(), operation.id).await.unwrap();
    world.settle(&under_way, PullResult::Delivered).await.unwrap();

    assert_eq!((world.find("status:dead").await, world.find("status:waiting").await), (dead[1..].to_vec(), waiting));
    assert!(world.claim(10).await.items.is_empty());
    assert_eq!(world.advance(&operation).await.outcomes, Outcomes { succeeded: 1, skipped: 4, ..Default::default() });
}

#[tokio::test]
async fn an_operation_with_a_rate_takes_its_entries_in_paced_steps() {
    let world = World::new("").await;
    world.orders(5).await;
    let draft = world.draft(Action::Resolve, "*").await.unwrap();
    let started =
        operations::start(&world.db, &admin(), draft.id, &Start { rate: Some(1), ..Default::default() }).await.unwrap();
    assert_eq!(started.outcomes.succeeded, 1);
    world.sql("update restante.operation set paced_until = now() + interval '1 hour'").await;
    assert_eq!(world.advance(&draft).await.outcomes.succeeded, 1);
    world.sql("update restante.operation set paced_until = now()").await;
    assert_eq!(operations::advance(&world.db).await.unwrap().0, 1);
}

#[tokio::test]
async fn a_retry_whose_worker_died_is_still_owed() {
    let world = World::new(BY_HAND).await;
    let ids = world.orders(1).await;
    let draft = operations::draft(
        &world.db,
        &admin(),
        &Draft { action: Action::Retry, q: String::new(), ids: ids.clone(), include_resolved: false },
    )
    .await;
    let operation = world.start(&draft.unwrap()).await;
    world.claim(1).await;
    world.lapse_leases().await;
    retry::rescue(&world.db).await.unwrap();
    assert_eq!(world.advance(&operation).await.state, State::Running);
    world.settle(&world.claim(1).await, PullResult::Delivered).await.unwrap();
    assert_eq!(
        (world.advance(&operation).await.state, world.standing(ids[0]).await),
        (State::Done, (Status::Resolved, 2))
    );
}

#[tokio::test]
async fn an_edit_sends_a_linked_copy_and_leaves_the_original_bytes() {
    let receiver = Receiver::answering(200).await;
    let world = World::new(&receiver.source("orders", "")).await;
    let id = world.orders(1).await[0];
    let edit = async |body: &'static str| operations::edit_and_retry(&world.db, &admin(), id, body.into(), None).await;
    assert!(matches!(edit("{broken").await, Err(Error::Invalid(_))));
    let copy: EntryId = edit(r#"{"n": 9007199254740993, "x":1.10}"#).await.unwrap();
    world.deliver("orders").await;

    assert_eq!(
        receiver.deliveries().iter().map(|delivery| &delivery.body).collect::<Vec<_>>(),
        [r#"{"n": 9007199254740993, "x":1.10}"#]
    );
    assert_eq!(
        (world.standing(id).await, world.body(id).await.unwrap()),
        ((Status::Resolved, 0), br#"{"n":0}"#.to_vec())
    );
    assert_eq!((world.entry(id).await.edits, world.entry(copy).await.edit_of), (vec![copy], Some(id)));
    assert!(matches!(edit("{}").await, Err(Error::Conflict(_))));
}

#[tokio::test]
async fn replies_that_differ_only_by_an_id_are_counted_together_and_their_status_is_kept() {
    let receiver = Receiver::new(async |delivery| {
        let n = delivery.n();
        (code(if n < 8 { 500 } else { 422 }), format!("no stock for order {n}"))
    });
    let world = World::new(&receiver.await.source("orders", "retry = { max_attempts = 0 }")).await;
    world.orders(9).await;
    let operation = world.operate(Action::Retry, "*").await;
    world.deliver("orders").await;
    let replies = operations::failures(&world.db, &admin(), operation.id).await.unwrap();
    assert_eq!(
        replies.iter().map(|group| (group.reply.as_str(), group.count)).collect::<Vec<_>>(),
        [("HTTP 500 no stock for order *", 8), ("HTTP 422 no stock for order 8", 1)]
    );
}
