//! A shop to export from, and a store of either kind to export to.

use std::{
    collections::BTreeMap,
    io::{Cursor, Read},
    ops::{Deref, DerefMut},
};

use aws_sdk_s3::config::{BehaviorVersion, Credentials, Region};
use futures::TryStreamExt;
use restante_engine::{
    Result,
    accounts::tokens,
    actor::{Actor, Role},
    exports::{Export, ExportId, ExportRequest, Exports, State},
};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{
    proxy::Proxy,
    world::{World, admin, service},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Directory,
    S3,
}

pub const BOTH: [Kind; 2] = [Kind::Directory, Kind::S3];

/// The tables and files of the recipe `customer`, unless a test gives others.
pub const USUAL: &str = "tables.customer = 'select * from customer where id = $1'
                         tables.orders = 'select * from orders where customer_id = $1 order by id;'";
pub const FILES: &str = "files.docs = { store = 'uploads', query = 'select key, name from doc where $1 > 0' }";

pub struct Shop {
    world: World,
    pub kind: Kind,
    pub s3: aws_sdk_s3::Client,
    /// Holds the packages under `packages/`, and the recipe's files under `uploads/`.
    pub bucket: String,
    /// Everything that Restante says to S3 goes through it.
    pub s3_proxy: Proxy,
}

impl Deref for Shop {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Shop {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

impl Shop {
    pub async fn new(kind: Kind, contents: &str) -> Self {
        let (endpoint, bucket) = (service("TEST_S3_ENDPOINT"), format!("test-{:016x}", rand::random::<u64>()));
        let credentials = Credentials::new(service("TEST_S3_KEY"), service("TEST_S3_SECRET"), None, None, "test");
        let s3 =
            aws_sdk_s3::Config::builder().behavior_version(BehaviorVersion::latest()).region(Region::new("us-east-1"));
        let s3 = aws_sdk_s3::Client::from_conf(
            s3.credentials_provider(credentials).endpoint_url(&endpoint).force_path_style(true).build(),
        );
        s3.create_bucket().bucket(&bucket).send().await.unwrap();
        let mut shop = Self { world: World::new("").await, kind, s3, bucket, s3_proxy: Proxy::before(&endpoint).await };
        std::fs::create_dir(shop.dir.path().join("uploads")).unwrap();
        shop.sql(
            "create table customer (id int primary key, email text);
             create table orders (id int primary key, customer_id int references customer, total numeric);
             create table doc (key text, name text);
             insert into customer values (1, 'one@example.com'), (2, 'two@example.com');
             insert into orders values (10, 1, 1.10), (11, 1, -42), (20, 2, 5)",
        )
        .await;
        let config = shop.config(contents);
        shop.configure(&config).await;
        shop
    }

    pub fn config(&self, contents: &str) -> String {
        let store = |name: &str| match self.kind {
            Kind::Directory => {
                format!("stores.{name} = {{ kind = 'directory', path = '{}' }}", name.replace("packages", "out"))
            }
            Kind::S3 => format!(
                "stores.{name} = {{ kind = 's3', bucket = '{}', prefix = '{name}/', region = 'us-east-1', endpoint = '{}', part_mib = 5, access_key_id = '{}', secret_access_key = '{}' }}",
                self.bucket,
                self.s3_proxy.url,
                service("TEST_S3_KEY"),
                service("TEST_S3_SECRET"),
            ),
        };
        format!(
            "{}\n{}\nexports.store = 'packages'\ndatabases.shop.url = '@DATABASE@'
             [recipes.customer]
             title = 'One customer'\ndatabase = 'shop'\nroles = ['staff']
             subject = 'select email from customer where id = $1'
             params = [{{ name = 'id', type = 'integer', label = 'Customer', lookup = 'select id as value, email as label from customer where email ilike $1' }}]
             {contents}",
            store("packages"),
            store("uploads")
        )
    }

    pub fn exports(&self) -> &Exports {
        &self.engine.exports
    }

    /// An account of its own, with one role.
    pub async fn actor(&self, name: &str, role: Role) -> Actor {
        tokens::authenticate(
            &self.db,
            &tokens::create(
                &self.db,
                &admin(),
                &tokens::NewToken { name: name.into(), roles: [role].into(), ..Default::default() },
            )
            .await
            .unwrap(),
            None,
        )
        .await
        .unwrap()
    }

    /// Lists a file in `doc`, and stores it if it has bytes.
    pub async fn add_file(&self, key: &str, name: &str, bytes: Option<Vec<u8>>) {
        sqlx::query("insert into doc values ($1, $2)").bind(key).bind(name).execute(self.db.pool()).await.unwrap();
        match (self.kind, bytes) {
            (_, None) => {}
            (Kind::Directory, Some(bytes)) => std::fs::write(self.dir.path().join("uploads").join(key), bytes).unwrap(),
            (Kind::S3, Some(bytes)) => drop(
                self.s3
                    .put_object()
                    .bucket(&self.bucket)
                    .key(format!("uploads/{key}"))
                    .body(bytes.into())
                    .send()
                    .await
                    .unwrap(),
            ),
        }
    }

    pub async fn request_as(&self, actor: &Actor, customer: serde_json::Value) -> Result<(Export, bool)> {
        let request: ExportRequest =
            serde_json::from_value(json!({ "recipe": "customer", "params": { "id": customer }, "reason": "ticket 1" }))
                .unwrap();
        self.exports().request(actor, &request).await
    }

    pub async fn request(&self) -> ExportId {
        self.request_as(&admin(), json!(1)).await.unwrap().0.id
    }

    pub async fn get(&self, id: ExportId) -> Export {
        self.exports().get(&admin(), id).await.unwrap()
    }

    pub async fn build(&self, id: ExportId) -> Export {
        assert!(self.exports().build_next(&CancellationToken::new()).await.unwrap());
        self.get(id).await
    }

    pub async fn ready(&self) -> Export {
        let export = self.build(self.request().await).await;
        assert_eq!((export.state, &export.error), (State::Ready, &None));
        export
    }

    /// Builds an export that must fail and leave nothing, and returns its reason.
    pub async fn failure(&self) -> String {
        let export = self.build(self.request().await).await;
        assert_eq!((export.state, self.stored().await), (State::Failed, 0));
        export.error.unwrap()
    }

    pub async fn bytes(&self, export: &Export) -> Vec<u8> {
        let package = self.exports().package(&admin(), export.id).await.unwrap();
        let range = 0..package.size;
        self.exports().download(package, range).await.unwrap().map_ok(Vec::from).try_concat().await.unwrap()
    }

    /// How many objects, versions, open uploads and working files there are.
    pub async fn stored(&self) -> usize {
        let files = |name| {
            std::fs::read_dir(self.dir.path().join(name))
                .into_iter()
                .flatten()
                .filter(|file| file.as_ref().unwrap().file_name() != ".restante-store")
                .count()
        };
        let versions = self.s3.list_object_versions().bucket(&self.bucket).prefix("packages/").send().await.unwrap();
        // With no prefix, MinIO lists the uploads of every bucket; with a whole key, only of this one.
        let (list, mut uploads) = (self.s3.list_multipart_uploads().bucket(&self.bucket), 0);
        for upload in list.clone().send().await.unwrap().uploads() {
            uploads += list.clone().prefix(upload.key().unwrap()).send().await.unwrap().uploads().len();
        }
        files("out") + files("spool") + versions.versions().len() + versions.delete_markers().len() + uploads
    }

    pub async fn pass_expiry(&self) {
        self.sql("update restante.export set expires_at = now() where state = 'READY'").await;
    }
}

pub fn unzip(package: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let mut zip = zip::ZipArchive::new(Cursor::new(package)).unwrap();
    let read = |index| {
        let (mut file, mut bytes) = (zip.by_index(index).unwrap(), Vec::new());
        file.read_to_end(&mut bytes).unwrap();
        (String::from_utf8(file.name_raw().into()).unwrap(), bytes)
    };
    (0..zip::ZipArchive::new(Cursor::new(package)).unwrap().len()).map(read).collect()
}

pub fn noise(length: usize) -> Vec<u8> {
    let mut seed = 1_u64;
    let next = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((seed >> 32) as u32).to_le_bytes()
    };
    std::iter::repeat_with(next).take(length / 4).collect::<Vec<_>>().concat()
}
