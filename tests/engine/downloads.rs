use aws_sdk_s3::types::{BucketVersioningStatus, VersioningConfiguration};
use futures::TryStreamExt;
use restante_engine::{
    Error,
    accounts::{self, AccountKind},
    actor::Role,
    exports::{Delivery, State},
};
use serde_json::json;

use crate::{
    shop::{
        BOTH, FILES,
        Kind::{Directory, S3},
        Shop, USUAL, noise,
    },
    world::{admin, until},
};

#[tokio::test]
async fn ranges_give_exactly_their_bytes_and_add_up_to_a_full_delivery() {
    for kind in BOTH {
        let shop = Shop::new(kind, FILES).await;
        shop.add_file("a", "a", Some(noise(2 << 20))).await;
        let export = shop.ready().await;
        let open = async |range| {
            shop.exports().download(shop.exports().package(&admin(), export.id).await.unwrap(), range).await.unwrap()
        };
        let (size, sent) = (export.size.unwrap() as u64, async || {
            shop.get(export.id).await.downloads.iter().map(|download| download.sent).sum::<i64>()
        });
        assert_eq!(export.delivery, Delivery::Never);

        let start = open(0..size).await.try_next().await.unwrap().unwrap();
        until("the cut is recorded", async || sent().await == start.len() as i64).await;
        assert_eq!(shop.get(export.id).await.delivery, Delivery::Partly);
        let rest: Vec<u8> = open(start.len() as u64..size).await.map_ok(Vec::from).try_concat().await.unwrap();
        until("the rest is recorded", async || sent().await == size as i64).await;
        assert_eq!(shop.get(export.id).await.delivery, Delivery::InFull);
        assert!([&start[..], &rest].concat() == shop.bytes(&export).await);
        until("the third is recorded", async || sent().await == 2 * size as i64).await;
        let record = shop.get(export.id).await;
        assert_eq!(record.delivered_at, Some(record.downloads[1].started_at));
    }
}

#[tokio::test]
async fn a_link_dies_by_revocation_by_age_with_its_maker_and_with_its_package() {
    let shop = Shop::new(Directory, USUAL).await;
    let staff = shop.actor("staff", Role::Staff).await;
    let id = shop.build(shop.request_as(&staff, json!(1)).await.unwrap().0.id).await.id;
    for death in 0..4 {
        let link = shop.exports().make_link(&if death == 2 { staff.clone() } else { admin() }, id).await.unwrap();
        assert_eq!((link.expires_at - chrono::Utc::now()).num_hours(), 71);
        assert!(
            shop.exports().package_by_link(&link.secret, None).await.is_ok()
                && shop.exports().package_by_link(&link.secret, None).await.is_ok()
        );
        assert_eq!(shop.number(&format!("select count(*) from restante.export_link l, restante.audit a where strpos(l::text || a::text, '{}') > 0", link.secret.expose())).await, 0);
        match death {
            0 => assert_eq!(shop.exports().revoke_links(&staff, id).await.unwrap(), 1),
            1 => shop.sql("update restante.export_link set expires_at = now()").await,
            2 => accounts::disable(&shop.db, &admin(), AccountKind::Token, "staff").await.unwrap(),
            _ => shop.pass_expiry().await,
        }
        assert!(matches!(shop.exports().package_by_link(&link.secret, None).await, Err(Error::Gone(_))), "{death}");
    }
    assert!(matches!(shop.exports().package_by_link(&"guess".into(), None).await, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn a_link_ends_when_its_maker_loses_the_role() {
    let shop = Shop::new(Directory, USUAL).await;
    let user = accounts::users::add(&shop.db, &admin(), "pat", &[Role::Staff], &"a password".into()).await.unwrap();
    let staff = restante_engine::actor::Actor { account: Some(user.id), roles: user.roles, ..admin() };
    let id = shop.build(shop.request_as(&staff, json!(1)).await.unwrap().0.id).await.id;
    let link = shop.exports().make_link(&staff, id).await.unwrap();
    for (roles, works) in [(&[Role::Staff, Role::Viewer][..], true), (&[Role::Viewer], false)] {
        accounts::users::set_roles(&shop.db, &admin(), "pat", roles).await.unwrap();
        assert_eq!(shop.exports().package_by_link(&link.secret, None).await.is_ok(), works);
    }
}

#[tokio::test]
async fn a_download_under_way_is_cut_at_the_expiry() {
    let shop = Shop::new(Directory, FILES).await;
    shop.add_file("a", "a", Some(noise(2 << 20))).await;
    let export = shop.ready().await;
    shop.sql("update restante.export set expires_at = now() + interval '3 seconds'").await;
    let package = shop.exports().package(&admin(), export.id).await.unwrap();
    let mut chunks = shop.exports().download(package, 0..export.size.unwrap() as u64).await.unwrap();
    let before = chunks.try_next().await;
    until("it has expired", async || shop.exports().package(&admin(), export.id).await.is_err()).await;
    assert!(before.and(chunks.try_next().await).is_err());
    assert!(shop.get(export.id).await.downloads[0].sent < export.size.unwrap());
}

#[tokio::test]
async fn expiry_deletes_every_version_and_keeps_the_row() {
    for kind in BOTH {
        let shop = Shop::new(kind, USUAL).await;
        let versioning = VersioningConfiguration::builder().status(BucketVersioningStatus::Enabled).build();
        shop.s3.put_bucket_versioning().bucket(&shop.bucket).versioning_configuration(versioning).send().await.unwrap();
        let export = shop.ready().await;
        // A plain delete only hides the object behind a marker.
        for object in shop.s3.list_objects_v2().bucket(&shop.bucket).send().await.unwrap().contents() {
            shop.s3.delete_object().bucket(&shop.bucket).key(object.key().unwrap()).send().await.unwrap();
        }
        assert_eq!(
            (shop.exports().expire_due().await.unwrap(), shop.stored().await),
            (0, if kind == S3 { 2 } else { 1 })
        );
        shop.pass_expiry().await;
        assert_eq!((shop.exports().expire_due().await.unwrap(), shop.stored().await), (1, 0));
        let record = shop.get(export.id).await;
        assert_eq!((record.state, record.sha256, record.ended_at.is_some()), (State::Expired, export.sha256, true));
    }
}

#[tokio::test]
async fn while_the_store_is_down_downloads_are_refused_and_the_row_is_not_yet_expired() {
    for kind in BOTH {
        let shop = Shop::new(kind, USUAL).await;
        let (id, out, away) = (shop.ready().await.id, shop.dir.path().join("out"), shop.dir.path().join("away"));
        match kind {
            S3 => shop.s3_proxy.fail_after(0),
            // As when a volume is not mounted: the directory is there, and empty.
            Directory => std::fs::rename(&out, &away).and_then(|()| std::fs::create_dir(&out)).unwrap(),
        }
        shop.pass_expiry().await;
        assert!(matches!(shop.exports().package(&admin(), id).await, Err(Error::Gone(_))));
        assert_eq!(shop.exports().expire_due().await.unwrap(), 0);
        assert!(shop.get(id).await.is_overdue() && shop.get(id).await.error.is_some());

        match kind {
            S3 => shop.s3_proxy.fail_after(i64::MAX),
            Directory => std::fs::rename(&away, &out).unwrap(),
        }
        assert_eq!(
            (shop.exports().expire_due().await.unwrap(), shop.stored().await, shop.get(id).await.error),
            (1, 0, None)
        );
    }
}

#[tokio::test]
async fn a_package_that_cannot_be_deleted_holds_up_no_other() {
    let shop = Shop::new(Directory, USUAL).await;
    let stuck = shop.ready().await.id;
    let mut files = std::fs::read_dir(shop.dir.path().join("out")).unwrap().map(|file| file.unwrap().path());
    let path = files.find(|path| path.extension().is_some_and(|extension| extension == "zip")).unwrap();
    std::fs::remove_file(&path).and_then(|()| std::fs::create_dir(&path)).unwrap();
    let other = shop.ready().await.id;
    shop.pass_expiry().await;
    shop.sql("update restante.export set error = 'the store was down'").await;

    until("the other is gone", async || shop.exports().expire_due().await.unwrap() == 1).await;
    assert_eq!((shop.get(stuck).await.state, shop.get(other).await.state), (State::Ready, State::Expired));
}

#[tokio::test]
async fn a_package_is_deleted_from_the_store_that_it_was_written_to() {
    for kind in BOTH {
        let mut shop = Shop::new(kind, USUAL).await;
        let id = shop.ready().await.id;
        shop.pass_expiry().await;
        shop.configure("").await;
        assert_eq!((shop.exports().expire_due().await.unwrap(), shop.get(id).await.state), (0, State::Ready));

        let renamed =
            shop.config(USUAL).replace("exports.store = 'packages'", "").replace("stores.packages", "stores.old");
        shop.configure(&renamed).await;
        assert_eq!((shop.exports().expire_due().await.unwrap(), shop.stored().await), (1, 0));
    }
}
