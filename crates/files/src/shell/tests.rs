//! Transcripts: `$` starts a command, and what follows is its output, its errors and any exit code but 0.

use std::io::Write;

use flate2::write::GzEncoder;
use futures::FutureExt;
use regex::Regex;

use crate::mounts::tests::Scratch;
use crate::run_fs;

async fn check(transcript: &str) {
    let big = "x".repeat(1536);
    let files = [("in/a", "1\n"), ("in/b[1]", "22\n"), ("in/sub/big", &big), ("home/warehouse/t/part", "rows")];
    let scratch = Scratch::with_files(&files);
    let mut gzip = GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all("北京\n".as_bytes()).unwrap();
    std::fs::write(scratch.path("two.gz"), gzip.finish().unwrap().repeat(2)).unwrap();
    let mounts = scratch.mounts(&[("hdfs://nn", "@/lake")]).unwrap();
    let expected: String = scratch.expand(transcript.trim()).lines().map(|line| format!("{}\n", line.trim())).collect();
    let mut seen = Vec::new();
    for command in expected.lines().filter_map(|line| line.strip_prefix("$ ")) {
        writeln!(seen, "$ {command}").unwrap();
        let (args, mut errors) = (command.split(' ').map(String::from).collect::<Vec<_>>(), Vec::new());
        let code = run_fs(&mounts, &args, &mut seen, &mut errors).boxed().await;
        let errors = String::from_utf8(errors).unwrap();
        errors.lines().filter(|line| !line.starts_with("Usage:")).for_each(|line| writeln!(seen, "{line}").unwrap());
        if code != 0 {
            writeln!(seen, "exit {code}").unwrap();
        }
    }
    let seen = String::from_utf8(seen).unwrap();
    let seen = Regex::new(r"\d{4}-\d\d-\d\d \d\d:\d\d").unwrap().replace_all(&seen, "TIME");
    assert_eq!(seen.lines().map(|line| format!("{}\n", line.trim())).collect::<String>(), expected);
    assert!(scratch.path("home/warehouse/t/part").exists());
}

#[tokio::test]
async fn looking() {
    check(
        "$ -ls
         $ -D dfs.replication=1 -Da=b -put @/in /d
         $ -ls -h /d /none /d/sub/*
         Found 3 items
         -rw-r--r--   1 lakemill supergroup          2 TIME /d/a
         -rw-r--r--   1 lakemill supergroup          3 TIME /d/b[1]
         drwxr-xr-x   - lakemill supergroup          0 TIME /d/sub
         -rw-r--r--   1 lakemill supergroup      1.5 K TIME /d/sub/big
         ls: `/none': No such file or directory
         exit 1
         $ -ls -R -C /d
         /d/a
         /d/b[1]
         /d/sub
         /d/sub/big
         $ -ls -d -C hdfs:///d/
         hdfs:///d
         $ -du /d
         2     2     /d/a
         3     3     /d/b[1]
         1536  1536  /d/sub
         $ -du -s -h /d
         1.5 K  1.5 K  /d
         $ -count /d
         2            3               1541 /d
         $ -test -d /d
         $ -test -s /d/a
         $ -test -z /d/a
         exit 1
         $ -test -f /d/*
         exit 1
         $ -test -e /none
         exit 1
         $ -cat /d/*
         1
         22
         cat: `/d/sub': Is a directory
         exit 1
         $ -text file://@/two.gz /d/a
         北京
         北京
         1",
    )
    .await;
}

#[tokio::test]
async fn copying_and_moving() {
    check(
        "$ -put @/in/a /d/
         put: `/d/': No such file or directory
         exit 1
         $ -mkdir /d
         $ -put @/in/a @/in/b[1] /d
         $ -put @/in/a /d
         put: `/d/a': File exists
         exit 1
         $ -getmerge -nl /d @/merged
         $ -copyFromLocal -f @/merged /d/a
         $ -cp /d /d/inner
         cp: `/d/inner': Is a subdirectory of the source
         exit 1
         $ -cp -f /d/a hdfs:///d
         cp: `/d/a': The source and the target are identical
         exit 1
         $ -cp /d/* /d/a
         cp: `/d/a': Is not a directory
         exit 1
         $ -mv /d/b* /d/a
         mv: `/d/a': File exists
         exit 1
         $ -mv /d hdfs://nn/e
         $ -get hdfs://nn/e @/out
         $ -moveFromLocal @/out/a /
         $ -ls -C / file://@/out
         /a
         file://@/out/b[1]
         $ -cat /a /d
         1

         22

         cat: `/d': No such file or directory
         exit 1",
    )
    .await;
}

#[tokio::test]
async fn making_and_removing() {
    check(
        "$ -mkdir /a/b
         mkdir: `/a/b': No such file or directory
         exit 1
         $ -mkdir -p /a/b /a /c
         $ -mkdir /a
         mkdir: `/a': File exists
         exit 1
         $ -touchz /a/b/_SUCCESS file://@/in/a
         touchz: `file://@/in/a': Not a zero-length file
         exit 1
         $ -rmdir /a /c
         rmdir: `/a': Directory is not empty
         exit 1
         $ -rm /a /c
         rm: `/a': Is a directory
         rm: `/c': No such file or directory
         exit 1
         $ -rm -r -f -skipTrash /a/* /c
         Deleted /a/b
         $ -rmr /a
         Deleted /a
         $ -ls /",
    )
    .await;
}

#[tokio::test]
async fn the_homes_own_data_stays() {
    let refusal = "covers or lies inside Lakemill's own data in @/home; choose another location";
    check(&format!(
        "$ -rm -r / file://@/home
         rm: `/': Cannot remove the root of a file system
         rm: file://@/home {refusal}
         exit 1
         $ -rm -r /../warehouse
         rm: invalid location '/../warehouse': '..' leads above the root
         exit 1
         $ -moveFromLocal @/home/warehouse /w
         moveFromLocal: file://@/home/warehouse {refusal}
         exit 1
         $ -get -f file://@/in/a @/home/warehouse/t/part
         get: file://@/home/warehouse/t/part {refusal}
         exit 1
         $ -get file://@/in/a @/"
    ))
    .await;
}

#[tokio::test]
async fn wrong_usage_is_named() {
    check(
        "$ -chmod 777 /
         -chmod: Unknown command
         exit 255
         $ -rm -rf /a
         -rm: Illegal option -rf
         exit 255
         $ -mv /a
         -mv: Not enough arguments: expected 2 but got 1
         exit 255
         $ -test /a
         -test: Exactly one test flag is needed
         exit 255
         $ -D fs.defaultFS=hdfs://nn -ls
         -D fs.defaultFS is not supported: write full locations, or mount \"/\" in lakemill.toml
         exit 255",
    )
    .await;
}
