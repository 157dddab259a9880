//! Reads Kafka topics into online tables. Each offset is stored in one write with the rows up to it, so a message
//! counts once whenever the server is killed.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use lakemill_engine::{Engine, Session};
use lakemill_metastore::Transaction;
use lakemill_metastore::features::Stream;
use lakemill_online::{Rejected, StreamPosition, Write};
use lakemill_types::arrow_schema;
use rskafka::BackoffConfig;
use rskafka::client::partition::{OffsetAt, UnknownTopicHandling};
use rskafka::client::{Client, ClientBuilder};
use rskafka::record::RecordAndOffset;
use serde_json::value::RawValue;
use tokio_util::task::AbortOnDropHandle;

use crate::json_rows::{Decoder, strict_json};

const FETCH_BYTES: std::ops::Range<i32> = 1..4 << 20;
const FETCH_WAIT_MS: i32 = 100;
const RETRY_AFTER: Duration = Duration::from_secs(1);
const NEW_PARTITIONS_EVERY: Duration = Duration::from_secs(30);
/// Of a message that is set aside.
const KEPT_BYTES: usize = 4096;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A reader for each stream, by its id.
#[derive(Default)]
pub(crate) struct Readers(HashMap<String, AbortOnDropHandle<()>>);

impl Readers {
    pub fn follow_catalog(&mut self, engine: &Arc<Engine>) -> crate::Result<()> {
        let streams = Transaction::begin(engine.warehouse().metastore(), "")?.entries::<Stream>()?;
        self.0.retain(|id, _| streams.iter().any(|(.., stream)| stream.id == *id));
        for (.., stream) in streams {
            self.0.entry(stream.id.clone()).or_insert_with(|| {
                AbortOnDropHandle::new(tokio::spawn(Reader { engine: Arc::clone(engine), stream }.run()))
            });
        }
        Ok(())
    }
}

struct Reader {
    engine: Arc<Engine>,
    stream: Stream,
}

impl Reader {
    async fn run(self) {
        loop {
            let Err(error) = self.read().await.map_err(|error| error.to_string()) else { continue };
            if self.engine.stream_faults.lock().insert(self.stream.id.clone(), error.clone()).as_ref() != Some(&error) {
                tracing::warn!(stream = self.stream.name, error, "a stream cannot be read, and will be tried again");
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    async fn partitions(&self, client: &Client) -> Outcome<BTreeSet<i32>> {
        let topic = client.list_topics().await?.into_iter().find(|topic| topic.name == self.stream.topic);
        Ok(topic.ok_or_else(|| format!("the brokers have no topic '{}'", self.stream.topic))?.partitions)
    }

    /// Until the topic's partitions change.
    async fn read(&self) -> Outcome {
        let patience = BackoffConfig { deadline: Some(5 * RETRY_AFTER), ..BackoffConfig::default() };
        let client = ClientBuilder::new(self.stream.brokers.clone())
            .client_id("lakemill")
            .backoff_config(patience)
            .build()
            .await?;
        let (partitions, stored) = (
            self.partitions(&client).await?,
            self.engine.online().await?.stream_positions(self.stream.id.clone()).await?,
        );
        let readers = partitions.iter().map(|partition| {
            let next =
                stored.iter().find(|position| position.partition == *partition).map(|position| position.next_offset);
            // A partition that was added later has only messages from after the stream's start.
            self.read_partition(&client, *partition, next, self.stream.starts_at_end && stored.is_empty())
        });
        let watch = async {
            while self.partitions(&client).await? == partitions {
                tokio::time::sleep(NEW_PARTITIONS_EVERY).await;
            }
            Ok(())
        };
        tokio::select! {
            ended = try_join_all(readers) => ended.map(drop),
            changed = watch => changed,
        }
    }

    async fn read_partition(
        &self,
        client: &Client,
        partition: i32,
        stored: Option<i64>,
        starts_at_end: bool,
    ) -> Outcome {
        let source = client.partition_client(&self.stream.topic, partition, UnknownTopicHandling::Error).await?;
        let first = source.get_offset(if starts_at_end { OffsetAt::Latest } else { OffsetAt::Earliest }).await?;
        let mut next = stored.unwrap_or(first).max(first);
        if stored != Some(next) {
            let lost = stored.map(|offset| Rejected {
                partition,
                offset,
                error: format!("the brokers deleted offsets {offset} to {} before they were read", next - 1),
                message: Vec::new(),
            });
            self.store(partition, next, &[], Vec::from_iter(lost)).await?;
        }
        loop {
            let (records, _) = source.fetch_records(next, FETCH_BYTES, FETCH_WAIT_MS).await?;
            match records.last() {
                Some(last) => {
                    self.store(partition, last.offset + 1, &records, Vec::new()).await?;
                    next = last.offset + 1;
                }
                // A marker of a transaction comes at once, and as no record.
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
            self.engine.stream_faults.lock().remove(&self.stream.id);
        }
    }

    async fn store(
        &self,
        partition: i32,
        next_offset: i64,
        records: &[RecordAndOffset],
        mut rejected: Vec<Rejected>,
    ) -> Outcome {
        let (table, _) =
            self.engine.warehouse().metastore().read()?.table_by_id(&self.stream.table)?.ok_or("its table is gone")?;
        let columns: Vec<_> = table.definition.all_columns().cloned().collect();
        let decoder =
            Decoder { columns: &columns, schema: &arrow_schema(&columns), zone: self.stream.zone, is_lenient: true };
        let texts: Vec<_> =
            records.iter().map(|own| strict_json(own.record.value.as_deref().unwrap_or_default())).collect();
        let mut rows = Vec::new();
        for (own, text) in records.iter().zip(&texts) {
            let row = serde_json::from_slice::<&RawValue>(text).map_err(|error| format!("it is not JSON: {error}"));
            match row.and_then(|row| decoder.decode(&[row]).map(|_| row)) {
                Ok(row) => rows.push(row),
                Err(error) => {
                    let (error, message) = (
                        error.replace(", in row 0", "").replace(" in row 0", "").replace(", row 0", ""),
                        own.record.value.iter().flatten().copied().take(KEPT_BYTES).collect(),
                    );
                    rejected.push(Rejected { partition, offset: own.offset, error, message });
                }
            }
        }
        let position = StreamPosition {
            stream: self.stream.id.clone(),
            partition,
            next_offset,
            rows: rows.len() as i64,
            rejected: 0,
        };
        let inserted = Vec::from_iter((!rows.is_empty()).then(|| decoder.decode(&rows)).transpose()?);
        Ok(Session::new(Arc::clone(&self.engine))
            .write_online(Write { stream: Some((position, rejected)), ..Write::insert(table, inserted) })
            .await?)
    }
}
