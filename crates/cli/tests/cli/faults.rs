//! Kills, damage, a full disk and a rival process. Each ends in the same report or a clear error.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::Scratch;

const STUDY: &str = "study all.toml --out out";

/// The files of a run that nothing disturbed.
struct Clean {
    report: BTreeMap<PathBuf, Vec<u8>>,
    cache: BTreeMap<PathBuf, Vec<u8>>,
    time: Duration,
}

static CLEAN: LazyLock<Clean> = LazyLock::new(|| {
    let (scratch, start) = (Scratch::new(), Instant::now());
    scratch.json(STUDY);
    Clean { time: start.elapsed(), report: scratch.files("out"), cache: scratch.files("cache") }
});

fn assert_ends_the_same(scratch: &Scratch, after: impl std::fmt::Debug) {
    scratch.json(STUDY);
    assert!(scratch.files("out") == CLEAN.report, "after {after:?}");
}

/// The inode of each finished result, which changes if it is written again.
fn finished(scratch: &Scratch) -> BTreeMap<PathBuf, u64> {
    let is_finished = |(file, content): &(PathBuf, Vec<u8>)| {
        let is_whole = !file.starts_with("dictionaries")
            || scratch.path("cache").join(file).with_file_name("cfg.json").exists();
        is_whole && !file.starts_with("held-out") && CLEAN.cache.get(file) == Some(content)
    };
    let inode = |file: &Path| scratch.path("cache").join(file).metadata().unwrap().ino();
    scratch
        .files("cache")
        .into_iter()
        .filter(is_finished)
        .map(|(file, _)| (file.clone(), inode(&file)))
        .collect()
}

/// Returns how many results there were to keep.
fn assert_resumes(scratch: &Scratch, after: impl std::fmt::Debug) -> usize {
    let before = finished(scratch);
    assert_ends_the_same(scratch, &after);
    let now = finished(scratch);
    let redone: Vec<_> = before.iter().filter(|(file, inode)| now.get(*file) != Some(inode)).collect();
    // A step of features that was cut between its two layers is not finished.
    assert!(
        redone.len() <= 1 && redone.iter().all(|(file, _)| file.starts_with("stages/features")),
        "{after:?}: {redone:?}"
    );
    before.len()
}

fn kill_at_seeded_moments(count: usize) {
    let (mut random, mut midway) = (ChaCha8Rng::seed_from_u64(0), 0);
    for part in 0..count {
        // One in each equal part of the run.
        let (scratch, moment) =
            (Scratch::new(), CLEAN.time.mul_f64((part as f64 + random.random::<f64>()) / count as f64));
        let mut child = scratch.command(STUDY).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(moment);
        child.kill().unwrap();
        let was_killed = !child.wait().unwrap().success();
        midway += usize::from(assert_resumes(&scratch, moment) > 0 && was_killed);
    }
    assert!(midway >= count / 2, "only {midway} kills came in the middle of the work");
}

#[test]
fn a_killed_study_keeps_its_work_and_ends_the_same() {
    kill_at_seeded_moments(3);
}

#[test]
#[ignore = "takes minutes, and `cargo xtask verify` runs it"]
fn slow_at_fifty_moments() {
    kill_at_seeded_moments(50);
}

/// A cache in which the chosen files have been changed.
fn damaged(mut change: impl FnMut(&Path, &mut Vec<u8>)) -> Scratch {
    let scratch = Scratch::new();
    for (file, mut content) in CLEAN.cache.clone() {
        change(&file, &mut content);
        fs::create_dir_all(scratch.path("cache").join(&file).parent().unwrap()).unwrap();
        fs::write(scratch.path("cache").join(file), content).unwrap();
    }
    scratch
}

#[test]
fn one_bit_changed_in_every_cache_file_changes_nothing() {
    // In a tensor it is the last number's sign, which leaves every norm as it was.
    let flip = |file: &Path, content: &mut Vec<u8>| {
        content.last_mut().filter(|_| !file.ends_with("cfg.json")).into_iter().for_each(|byte| *byte ^= 0x80)
    };
    assert_ends_the_same(&damaged(flip), "every file");
}

#[test]
#[ignore = "takes minutes, and `cargo xtask verify` runs it"]
fn slow_each_cache_file_damaged_alone_changes_nothing() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    for (chosen, content) in CLEAN.cache.iter().filter(|(_, content)| !content.is_empty()) {
        for is_cut in [false, true] {
            let at = random.random_range(0..content.len());
            let scratch = damaged(|file, content| match file == chosen {
                true if is_cut => content.truncate(at),
                true => content[at] ^= 1,
                false => {}
            });
            assert_ends_the_same(&scratch, (chosen, at, is_cut));
        }
    }
}

#[test]
fn two_studies_at_once_on_one_cache_end_the_same() {
    let scratch = Scratch::new();
    std::thread::scope(|scope| {
        for out in ["first", "second"] {
            let scratch = &scratch;
            scope.spawn(move || scratch.json(&format!("study all.toml --out {out}")));
        }
    });
    assert!(scratch.files("first") == CLEAN.report && scratch.files("second") == CLEAN.report);
}

/// Runs the study on a small disk of its own, which `meanwhile` may fill, and keeps what it left there.
fn on_small_disk(scratch: &Scratch, size: &str, meanwhile: &str) -> (bool, String) {
    let script = format!(
        "mkdir disk && mount -t tmpfs -o size={size} none disk || exit 9
         ({meanwhile}) 2> /dev/null &
         DISSENSUS_CACHE=disk/cache \"$0\" study all.toml --out disk/out; status=$?
         wait; rm -f disk/filler; cp -r disk/. .; exit $status"
    );
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", &script, env!("CARGO_BIN_EXE_dissensus")]);
    command.envs(scratch.command(STUDY).get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = command.current_dir(scratch.path("")).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}: {said}", output.status);
    (output.status.success(), said)
}

#[test]
#[ignore = "needs user namespaces, and `cargo xtask verify` runs it"]
fn slow_a_full_disk_is_named_and_loses_nothing() {
    let scratch = Scratch::new();
    let (_, said) = on_small_disk(&scratch, "512k", "true");
    assert!(
        said.contains("the study needs") && !said.contains("Using") && scratch.files("cache").is_empty(),
        "{said}"
    );

    let mut midway = 0;
    for part in 0..12 {
        let (scratch, moment) = (Scratch::new(), CLEAN.time.as_secs_f64() * f64::from(part) / 12.0);
        let (succeeded, said) =
            on_small_disk(&scratch, "64m", &format!("sleep {moment}; cat /dev/zero > disk/filler"));
        assert!(succeeded || said.contains("No space left") || said.contains("on the disk of"), "{said}");
        midway += usize::from(assert_resumes(&scratch, moment) > 0 && !succeeded);
    }
    assert!(midway >= 4, "only {midway} runs met the full disk in the middle");
}
