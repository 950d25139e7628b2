//! The mock and the cache, against the Hub's own Python client.

use std::fs;
use std::process::Command;

use dissensus_store::Error;
use serde_json::{Value, json};

use crate::mock::{FIRST_COMMIT, Fault, TOKEN};
use crate::{WEIGHTS, World, damage, weights, weights_of};

fn python(world: &World, task: &str) -> Value {
    let python = std::env::var_os("DISSENSUS_PYTHON").expect("run `cargo xtask test --data DIR`");
    let mut command = Command::new(python);
    command
        .args([concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/oracle/hub_client.py"), task])
        .env_clear();
    command.env("HF_ENDPOINT", &world.hub.address).env("HF_HUB_CACHE", world.cache()).env("HF_TOKEN", TOKEN);
    // The mock has no Xet store, only the CDN that serves the same files.
    let output = command.env("HF_HOME", world.folder.path()).env("HF_HUB_DISABLE_XET", "1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
#[ignore = "needs huggingface_hub"]
fn it_downloads_from_the_mock_and_what_it_stores_is_served_and_checked() {
    let world = World::new();
    world.hub.limit_after(0, 2);
    world.hub.inject([Fault::Cut]);
    let found = python(&world, "download");
    let errors =
        ["RemoteEntryNotFoundError", "RevisionNotFoundError", "RepositoryNotFoundError", "GatedRepoError"];
    assert_eq!(
        (&found["commit"], &found["size"], &found["errors"]),
        (&json!(FIRST_COMMIT), &json!(4_096), &json!(errors))
    );
    assert!(world.hub.refused() > 0 && world.hub.starts().len() == 3, "{:?}", world.hub.starts());

    let file = world.open().file(WEIGHTS).unwrap();
    assert_eq!((json!(file), fs::read(&file).unwrap()), (found["weights"].clone(), weights_of(1)));
    assert!(file.canonicalize().unwrap().starts_with(world.cache().canonicalize().unwrap().join("blobs")));
    assert_eq!(world.hub.starts().len(), 3);
    damage(&file);
    assert!(matches!(weights("lab/open", &world.options()), Err(Error::DamagedDownload { .. })));
}

#[test]
#[ignore = "needs huggingface_hub"]
fn it_reads_what_we_store() {
    let world = World::new();
    let repository = world.open();
    let files = [WEIGHTS, "inner/table.csv"].map(|file| repository.file(file).unwrap());
    assert_eq!(repository.optional_file("absent.json").unwrap(), None);
    world.hub.set_down(true);
    assert_eq!(python(&world, "read"), json!({"files": files, "knows_absent": true, "warnings": 0}));
}
