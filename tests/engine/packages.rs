use std::{io::Cursor, os::unix::fs::PermissionsExt, path::Path, process::Command};

use restante_engine::exports::verify;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::shop::{
    BOTH, FILES,
    Kind::{Directory, S3},
    Shop, USUAL, noise, unzip,
};

fn run(command: &mut Command) -> String {
    let output = command.env("LC_ALL", "C.UTF-8").output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
    String::from_utf8_lossy(&output.stdout).trim().into()
}

fn assert_other_tools_read(package: &Path, entries: usize) {
    let python =
        "import sys, zipfile; z = zipfile.ZipFile(sys.argv[1]); assert z.testzip() is None; print(len(z.namelist()))";
    assert_eq!(run(Command::new("python3").args(["-c", python]).arg(package)), entries.to_string());
    assert_eq!(run(Command::new("java").arg("tests/engine/ReadZip.java").arg(package)), entries.to_string());
    let bag = tempfile::tempdir().unwrap();
    run(Command::new("unzip").arg("-q").arg(package).arg("-d").arg(bag.path()));
    run(Command::new("bagit.py").args(["--quiet", "--validate"]).arg(bag.path()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_package_holds_its_customer_alone_matches_its_record_and_opens_in_other_tools() {
    for kind in BOTH {
        let shop = Shop::new(kind, &format!("{USUAL}\n{FILES}\ntables.none = 'select 1 as a where $1 < 0'")).await;
        let docs = [
            ("año 100%.pdf", noise(12 << 20)),
            ("text.txt", b"words ".repeat(500_000)),
            ("empty", vec![]),
            ("small.bin", noise(4000)),
        ];
        for (name, bytes) in &docs {
            shop.add_file(name, name, Some(bytes.clone())).await;
        }
        let export = shop.ready().await;
        let package = shop.bytes(&export).await;
        let files = unzip(&package);

        assert_eq!(
            (export.size, export.sha256.clone()),
            (Some(package.len() as i64), Some(hex::encode(Sha256::digest(&package))))
        );
        assert_eq!(
            files["data/tables/orders.jsonl"],
            b"{\"id\":10,\"customer_id\":1,\"total\":1.10}\n{\"id\":11,\"customer_id\":1,\"total\":-42}\n"
        );
        assert_eq!(files["data/tables/none.csv"], "\u{FEFF}a\r\n".as_bytes());
        assert!(
            docs.iter().all(|(name, bytes)| files[&format!("data/files/docs/{}", name.replace('%', "_"))] == *bytes)
        );
        assert!(String::from_utf8_lossy(&files["data/index.html"]).contains("one@example.com"));
        assert_eq!(
            (export.progress.rows, export.progress.files, verify(Cursor::new(&package)).unwrap().files),
            (3, 4, 11)
        );
        let path = shop.dir.path().join("package.zip");
        std::fs::write(&path, &package).unwrap();
        assert_other_tools_read(&path, files.len());
    }
}

#[tokio::test]
async fn verify_names_what_was_altered_added_or_cut() {
    let shop = Shop::new(Directory, USUAL).await;
    let package = shop.bytes(&shop.ready().await).await;
    let complaint = |name: &str, bytes: Option<&[u8]>| {
        let (mut files, mut zip) = (unzip(&package), zip::ZipWriter::new(Cursor::new(Vec::new())));
        files.remove(name);
        for (name, bytes) in
            files.iter().map(|(name, bytes)| (name.as_str(), &bytes[..])).chain(bytes.map(|bytes| (name, bytes)))
        {
            zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            std::io::Write::write_all(&mut zip, bytes).unwrap();
        }
        verify(zip.finish().unwrap()).unwrap_err().to_string()
    };
    assert_eq!(
        complaint("data/tables/orders.csv", Some(b"x")),
        "data/tables/orders.csv: its SHA-256 is not the manifest's"
    );
    assert_eq!(complaint("data/extra", Some(b"x")), "data/extra: it is not in the manifest");
    assert_eq!(complaint("data/index.html", None), "data/index.html: it is in the manifest but not in the package");
    assert!(verify(Cursor::new(&package[..package.len() - 30])).is_err());
}

#[tokio::test]
async fn awkward_names_are_all_present_and_safe_on_windows() {
    for kind in BOTH {
        let shop = Shop::new(kind, FILES).await;
        let names = [
            "../c.pdf",
            "/a.pdf",
            "10:30.txt",
            "CON",
            "report.",
            "an\u{303}o.pdf",
            "año.pdf",
            "invoice.pdf",
            "invoice.pdf",
            "Invoice.PDF",
            "<img src=x>\n",
        ];
        for (index, name) in names.into_iter().enumerate() {
            shop.add_file(&index.to_string(), name, Some(vec![index as u8])).await;
        }
        let files = unzip(&shop.bytes(&shop.ready().await).await);
        let mut found: Vec<_> = files
            .iter()
            .filter_map(|(name, bytes)| Some((bytes.first()?, name.strip_prefix("data/files/docs/")?)))
            .collect();
        found.sort();
        let expected = [
            "c.pdf",
            "a.pdf",
            "10_30.txt",
            "_CON",
            "report_",
            "año.pdf",
            "año (2).pdf",
            "invoice.pdf",
            "invoice (2).pdf",
            "Invoice (3).PDF",
            "_img src=x_",
        ];
        assert_eq!(found.into_iter().map(|(_, name)| name).collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn a_key_never_reads_outside_its_store() {
    for kind in BOTH {
        let shop = Shop::new(kind, &FILES.replace(" }", ", allow_missing = true }")).await;
        let secret = shop.dir.path().join("secret");
        std::fs::write(&secret, "hush").unwrap();
        std::os::unix::fs::symlink(&secret, shop.dir.path().join("uploads/link")).unwrap();
        for key in ["../secret", "a/../../secret", secret.to_str().unwrap(), "link"].into_iter().take(if kind == S3 {
            2
        } else {
            4
        }) {
            shop.sql("truncate doc").await;
            shop.add_file(key, "x", None).await;
            assert!(shop.failure().await.contains("leads outside its store"), "{key}");
        }
    }
}

#[tokio::test]
async fn jsonl_is_exact_and_csv_is_inert() {
    let shop = Shop::new(Directory, "tables.notes = 'select * from notes'\nshared = ['notes']").await;
    let text = "say \"hi\", C:\\dir\nnext\r\n🙂\u{2028}";
    shop.sql(r#"create table notes (text text, "=formula" text, minus int, name text, big numeric, doc json, nothing text, at timestamptz)"#).await;
    let insert = "insert into notes values ($1, '=1+1', -42, 'Muñoz', 23958446825181076828.10, E'{\\n  \"a\": [1,\\r\\n 2]\\n}', null, '2027-01-02 11:00+01')";
    sqlx::query(insert).bind(text).execute(shop.db.pool()).await.unwrap();
    let files = unzip(&shop.bytes(&shop.ready().await).await);

    let jsonl = str::from_utf8(&files["data/tables/notes.jsonl"]).unwrap();
    let row: Value = serde_json::from_str(jsonl).unwrap();
    assert!(jsonl.lines().count() == 1 && jsonl.contains(":23958446825181076828.10,"));
    assert_eq!(
        [&row["text"], &row["=formula"], &row["doc"], &row["at"]],
        [&json!(text), &json!("=1+1"), &json!({ "a": [1, 2] }), &json!("2027-01-02T10:00:00+00:00")]
    );
    let csv = files["data/tables/notes.csv"].strip_prefix("\u{FEFF}".as_bytes()).unwrap();
    let rows: Vec<_> =
        csv::ReaderBuilder::new().has_headers(false).from_reader(csv).into_records().map(Result::unwrap).collect();
    assert_eq!(
        (&rows[0][1], rows[1].iter().take(5).collect::<Vec<_>>(), &rows[1][6]),
        ("'=formula", vec![text, "'=1+1", "-42", "Muñoz", "23958446825181076828.10"], "")
    );
}

#[tokio::test]
async fn parameters_of_every_type_are_bound() {
    let mut shop = Shop::new(Directory, USUAL).await;
    let params =
        ["text", "uuid", "date", "boolean"].map(|kind| format!("{{ name = '{kind}', type = '{kind}' }}")).join(", ");
    shop.configure(&format!("databases.d.url = '@DATABASE@'\n[recipes.all]\ntitle = 'All'\ndatabase = 'd'\nparams = [{params}]\ntables.t = 'select $1 as a, $2 as b, $3 + 1 as c, not $4 as d'")).await;
    let params =
        json!({ "text": "it's", "uuid": "A0EEBC999C0B4EF8BB6D6BB9BD380A11", "date": "2027-01-31", "boolean": "Yes" });
    let request = serde_json::from_value(json!({ "recipe": "all", "params": params, "reason": "r" })).unwrap();
    let export = shop.build(shop.exports().request(&crate::world::admin(), &request).await.unwrap().0.id).await;
    let expected = "{\"a\":\"it's\",\"b\":\"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11\",\"c\":\"2027-02-01\",\"d\":false}\n";
    assert_eq!(unzip(&shop.bytes(&export).await)["data/tables/t.jsonl"], expected.as_bytes());
}

#[tokio::test]
async fn packages_are_private_on_disk_and_encrypted_in_s3_on_request() {
    let shop = Shop::new(Directory, USUAL).await;
    shop.ready().await;
    let out = shop.dir.path().join("out");
    for path in
        std::fs::read_dir(&out).unwrap().map(|file| file.unwrap().path()).chain([out, shop.dir.path().join("spool")])
    {
        assert_eq!(std::fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    for (keys, expected) in
        [("encryption = 'sse-s3'", "AES256"), ("encryption = 'sse-kms', kms_key_id = 'test-key'", "aws:kms")]
    {
        let mut shop = Shop::new(S3, USUAL).await;
        let config = shop.config(USUAL).replace("part_mib = 5", keys);
        shop.configure(&config).await;
        verify(Cursor::new(shop.bytes(&shop.ready().await).await)).unwrap();
        let listed = shop.s3.list_objects_v2().bucket(&shop.bucket).send().await.unwrap();
        let head =
            shop.s3.head_object().bucket(&shop.bucket).key(listed.contents()[0].key().unwrap()).send().await.unwrap();
        assert_eq!(head.server_side_encryption().unwrap().as_str(), expected);
    }
}

#[test]
#[ignore = "slow: run by `make test-slow`"]
fn a_file_over_4_gib_and_70000_files_open_everywhere_and_take_little_memory() {
    // With as many threads as the binary has.
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .max_blocking_threads(16)
        .build()
        .unwrap()
        .block_on(huge_package());
}

async fn huge_package() {
    let shop = Shop::new(Directory, FILES).await;
    shop.add_file("huge", "huge.bin", Some(noise(1 << 20))).await;
    std::fs::File::options()
        .write(true)
        .open(shop.dir.path().join("uploads/huge"))
        .unwrap()
        .set_len((4 << 30) + 5)
        .unwrap();
    shop.add_file("zeros", "zeros.bin", Some(vec![])).await;
    std::fs::File::options()
        .write(true)
        .open(shop.dir.path().join("uploads/zeros"))
        .unwrap()
        .set_len((4 << 30) + 5)
        .unwrap();
    shop.add_file("small", "small.txt", Some(b"small ".repeat(50))).await;
    shop.sql("insert into doc select 'small', 'folder/invoice-' || n || '.txt' from generate_series(1, 70000) n").await;
    // The test binary's own code is large, so only what the build adds is counted.
    let memory = |name: &str| {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status
            .lines()
            .find_map(|line| line.strip_prefix(name)?.trim().strip_suffix(" kB")?.parse::<u64>().ok())
            .unwrap()
    };
    let before = memory("VmRSS:");
    shop.ready().await;
    let grown = memory("VmHWM:") - before;
    println!("the build took {grown} kB");
    assert!(grown < 100_000);

    let mut packages = std::fs::read_dir(shop.dir.path().join("out")).unwrap().map(|file| file.unwrap().path());
    let package = packages.find(|path| path.extension().is_some_and(|extension| extension == "zip")).unwrap();
    assert_eq!(verify(std::fs::File::open(&package).unwrap()).unwrap().files, 70_004);
    assert_other_tools_read(&package, 70_008);
}
