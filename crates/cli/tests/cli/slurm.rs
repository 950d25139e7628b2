//! The example of `examples/slurm`, on a real Slurm of one node that the test starts for itself.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::{DEMO, Scratch, in_checkout, tensor};

struct Cluster<'a> {
    scratch: &'a Scratch,
    daemons: Vec<Child>,
}

fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(300), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl<'a> Cluster<'a> {
    /// It has one processor, so tasks run in turn, and a key of its own, so no other user can reach it.
    fn start(scratch: &'a Scratch) -> Self {
        let mut cluster = Self { scratch, daemons: Vec::new() };
        let (folder, user, host) =
            (scratch.path("slurm").display().to_string(), cluster.ask("id -un"), cluster.ask("hostname -s"));
        let [controller, node] = [(); 2]
            .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|free| free.local_addr().unwrap().port());
        let settings = format!(
            "ClusterName=test SlurmctldHost={host}(127.0.0.1) SlurmctldPort={controller} SlurmdPort={node} SlurmUser={user} \
             SlurmdUser={user} AuthInfo=socket={folder}/munge,cred_expire=5 StateSaveLocation={folder} SlurmdSpoolDir={folder} \
             SlurmctldPidFile={folder}/c.pid SlurmdPidFile={folder}/d.pid SlurmctldLogFile={folder}/c.log SlurmdLogFile={folder}/d.log \
             ProctrackType=proctrack/linuxproc SlurmdParameters=config_overrides MailProg=/bin/true \
             CommunicationParameters=NoCtldInAddrAny,NoInAddrAny SchedulerParameters=sched_interval=1,batch_sched_delay=0"
        );
        let machines =
            format!("NodeName={host} NodeAddr=127.0.0.1 CPUs=1\nPartitionName=all Nodes=ALL Default=YES");
        scratch.write("slurm/slurm.conf", format!("{}\n{machines}\n", settings.replace(' ', "\n")));
        cluster.ask(&format!("mungekey --create --keyfile={folder}/key"));
        let files = format!("--key-file={folder}/key --pid-file={folder}/m.pid --seed-file={folder}/seed");
        cluster.spawn(&format!("munged --foreground --force --socket={folder}/munge {files}"));
        wait_until("munge is up", || scratch.path("slurm/munge").exists());
        cluster.spawn("slurmctld -D");
        cluster.spawn("slurmd -D");
        wait_until("the node is idle", || {
            cluster.command("sinfo -h -o %T").output().unwrap().stdout == b"idle\n"
        });
        cluster
    }

    fn command(&self, line: &str) -> Command {
        let (mut words, binary) = (line.split(' '), Path::new(env!("CARGO_BIN_EXE_dissensus")));
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .current_dir(self.scratch.path(""))
            .env_clear()
            .env("DISSENSUS_CACHE", self.scratch.path("cache"));
        command.env("PATH", format!("{}:/usr/sbin:/usr/bin:/bin", binary.parent().unwrap().display()));
        command.env("SLURM_CONF", self.scratch.path("slurm/slurm.conf"));
        command
    }

    fn spawn(&mut self, line: &str) {
        self.daemons.push(self.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    }

    fn ask(&self, line: &str) -> String {
        let output = self
            .command(line)
            .output()
            .unwrap_or_else(|error| panic!("{line}: {error}; install slurmctld, slurmd and slurm-client"));
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// The numbers of the array and of the merge.
    fn submit(&self, arguments: &str) -> [String; 2] {
        let printed = self.ask(&format!("bash examples/submit.sh {arguments}"));
        [1, 3].map(|at| printed.split_whitespace().nth(at).unwrap().to_owned())
    }

    fn finish(&self) {
        wait_until("every job has ended", || self.ask("squeue -h").is_empty());
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        for daemon in self.daemons.iter_mut().rev() {
            Command::new("kill").arg(daemon.id().to_string()).status().ok();
            daemon.wait().ok();
        }
    }
}

#[test]
#[ignore = "needs Slurm, and `cargo xtask verify` runs it"]
fn slow_a_job_array_with_a_task_killed_and_requeued_merges_to_the_single_run() {
    let [single, scratch] = [Scratch::new(), Scratch::new()];
    std::os::unix::fs::symlink(in_checkout("examples/slurm"), scratch.path("examples")).unwrap();
    // Long enough for a task to be caught in the middle.
    let mut table = csv::Writer::from_writer(Vec::new());
    let mut demo = csv::Reader::from_reader(DEMO.as_bytes());
    table.write_record(demo.headers().unwrap()).unwrap();
    let is_own =
        demo.headers().unwrap().iter().map(|name| ["id", "question"].contains(&name)).collect::<Vec<_>>();
    for (row, copy) in demo.records().flat_map(|row| std::iter::repeat_n(row.unwrap(), 40).zip(0..)) {
        let cell =
            |(cell, &is_own): (&str, _)| if is_own { format!("{copy} {cell}") } else { cell.to_owned() };
        table.write_record(row.iter().zip(&is_own).map(cell)).unwrap();
    }
    for scratch in [&single, &scratch] {
        table.flush().unwrap();
        scratch.write("t.csv", table.get_ref());
        scratch.write_prompts("p.jsonl", 12);
    }
    let (study, fit) = ("study t.csv --model chat/qwen3", "lens fit --model models/qwen3 --prompts p.jsonl");

    let cluster = Cluster::start(&scratch);
    let [array, merge] = cluster.submit(&format!("3 shared out {study}"));
    wait_until("the first task has finished a step", || !scratch.files("shared").is_empty());
    cluster.ask(&format!("scontrol requeue {array}_1"));
    cluster.submit(&format!("3 shared lens.safetensors {fit}"));
    cluster.finish();

    let log = scratch.read(&format!("slurm-{array}_1.out"));
    assert!(log.contains("DUE TO JOB REQUEUE") && log.matches("Using chat/qwen3").count() == 2, "{log}");
    assert!(log.matches(" of them from the cache").count() == 1 && !log.contains(" 0 of them"), "{log}");
    assert!(scratch.read(&format!("slurm-{merge}.out")).contains("3840 of them from the cache"));
    for command in [format!("{study} --out out --json"), format!("{fit} --out lens.safetensors --json")] {
        crate::json_of(single.command(&command).env("OMP_NUM_THREADS", "1"));
    }
    assert!(scratch.files("out") == single.files("out"));
    let [merged, whole] = [&scratch, &single].map(|scratch| tensor(scratch, "lens.safetensors", "J.1"));
    assert!(merged.allclose(&whole, 1e-5, 1e-6, false));

    let [array, merge] = cluster.submit(&format!("3 second other.safetensors {fit}"));
    cluster.ask(&format!("scancel {array}_3"));
    cluster.finish();
    assert!(scratch.read(&format!("slurm-{merge}.out")).contains("lacks the shards [3] of 3"));
}
