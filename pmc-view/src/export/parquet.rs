//! A Parquet file with a row for each sample.

use std::collections::BTreeSet;
use std::io::{self, Seek, Write};
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::Type;
use pmc_profile::{Index, Labels, Profile, Recording, Row};

use crate::{By, Error};

const ROWS_PER_GROUP: usize = 1 << 17;
const MAX_LABEL_COLUMNS: usize = 256;
/// A column `label_KEY` follows for each key.
const SCHEMA: &str = "message sample {
    optional binary host (STRING);
    optional binary event (STRING);
    optional binary process (STRING);
    optional binary thread (STRING);
    optional binary function (STRING);
    optional binary image (STRING);
    optional int64 time (TIMESTAMP(MICROS,true));
    optional int64 cpu;
    optional int64 pid;
    optional int64 tid;
    optional int64 period;
    optional double seconds;
    optional boolean kernel;
    required group stack (LIST) { repeated group list { required binary element (STRING); } }
}";

struct Entry<'a> {
    row: &'a Row,
    /// Unix time in microseconds, CPU, process, thread and period.
    numbers: [Option<i64>; 5],
    seconds: Option<f64>,
}

/// Writes every sample of the indexes, which must keep threads and labels apart. Stacks are root first.
pub fn write_parquet(logs: &[(&Recording, Index)], out: &mut dyn Write) -> Result<(), Error> {
    let labels = logs.iter().flat_map(|(_, index)| {
        index.profile().rows().iter().flat_map(|row| index.profile().group(row).labels.iter())
    });
    let keys: BTreeSet<_> =
        labels.map(|label| label.0).filter(|&key| key != Labels::HOST).collect();
    if keys.len() > MAX_LABEL_COLUMNS {
        return Err(Error::Lacking(format!(
            "the labels have over {MAX_LABEL_COLUMNS} keys, too many for columns"
        )));
    }
    // The writer needs a sink that it may send to another thread.
    let mut file = tempfile::tempfile().map_err(pmc_output::Error::temporary)?;
    write_file(logs, &keys, &file).map_err(|error| match error {
        Error::Write(error) => pmc_output::Error::temporary(error).into(),
        error => error,
    })?;
    file.rewind()?;
    Ok(io::copy(&mut file, out).map(drop)?)
}

fn write_file(
    logs: &[(&Recording, Index)],
    keys: &BTreeSet<&str>,
    file: &std::fs::File,
) -> Result<(), Error> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = schema(keys)
        .and_then(|schema| SerializedFileWriter::new(file, schema, properties.into()))
        .map_err(io::Error::from)?;
    for (recording, index) in logs {
        let (profile, facts, mut finder, mut entries) =
            (index.profile(), recording.facts(), index.finder(), Vec::new());
        let names: Vec<ByteArray> =
            profile.frames().iter().map(|frame| (&*frame.name).into()).collect();
        let mut flush = |entries: &mut Vec<Entry<'_>>, least: usize| {
            if entries.len() >= least {
                write_group(writer.next_row_group()?, entries, profile, &names, keys)?;
                entries.clear();
            }
            io::Result::Ok(())
        };
        recording.for_each_chunk(|chunk| {
            chunk.for_each_sample(|sample| {
                let Some(row) = finder.row_of(sample) else { return };
                let (record, seconds) = (sample.record(), sample.seconds());
                let time = seconds
                    .filter(|_| facts.started > 0)
                    .map(|seconds| ((facts.started as f64 + seconds) * 1e6) as i64);
                let cpu = (!facts.lacks_cpus).then_some(record.cpu().into());
                let numbers = [
                    time,
                    cpu,
                    Some(record.pid.into()),
                    Some(record.tid.into()),
                    sample.period.try_into().ok(),
                ];
                entries.push(Entry { row: &profile.rows()[row], numbers, seconds });
            });
            flush(&mut entries, ROWS_PER_GROUP).map_err(Error::from)
        })?;
        flush(&mut entries, 1)?;
    }
    writer.close().map_err(io::Error::from)?;
    Ok(())
}

fn schema(keys: &BTreeSet<&str>) -> Result<Arc<Type>, ParquetError> {
    let mut fields = parse_message_type(SCHEMA)?.get_fields().to_vec();
    for name in keys.iter().map(|key| format!("label_{key}")) {
        let column = Type::primitive_type_builder(&name, Physical::BYTE_ARRAY)
            .with_repetition(Repetition::OPTIONAL);
        fields.push(column.with_logical_type(Some(LogicalType::String)).build()?.into());
    }
    Type::group_type_builder("sample").with_fields(fields).build().map(Arc::new)
}

type Group<'a, 'f> = SerializedRowGroupWriter<'a, &'f std::fs::File>;

fn write_group(
    mut group: Group<'_, '_>,
    entries: &[Entry<'_>],
    profile: &Profile,
    names: &[ByteArray],
    keys: &BTreeSet<&str>,
) -> Result<(), ParquetError> {
    let groups = || entries.iter().map(|entry| profile.group(entry.row));
    let leaves = || entries.iter().map(|entry| profile.stack(entry.row).next_back());
    let label = |group: &mut Group<'_, '_>, key| {
        optional::<ByteArrayType>(group, groups().map(|own| own.labels.get(key).map(Into::into)))
    };
    label(&mut group, Labels::HOST)?;
    for by in [By::Event, By::Process, By::Thread] {
        optional::<ByteArrayType>(&mut group, groups().map(|own| Some((&*by.value(own)).into())))?;
    }
    optional::<ByteArrayType>(&mut group, leaves().map(|leaf| Some((&*leaf?.name).into())))?;
    optional::<ByteArrayType>(
        &mut group,
        leaves().map(|leaf| leaf?.image.as_deref().map(Into::into)),
    )?;
    for number in 0..5 {
        optional::<Int64Type>(&mut group, entries.iter().map(|entry| entry.numbers[number]))?;
    }
    optional::<DoubleType>(&mut group, entries.iter().map(|entry| entry.seconds))?;
    optional::<BoolType>(&mut group, leaves().map(|leaf| Some(leaf?.is_kernel)))?;

    let stacks =
        entries.iter().flat_map(|entry| profile.frame_indices(entry.row).iter().enumerate());
    let (repeats, frames): (Vec<i16>, Vec<_>) =
        stacks.map(|(depth, &frame)| (i16::from(depth > 0), names[frame as usize].clone())).unzip();
    column::<ByteArrayType>(&mut group, &frames, &vec![1; frames.len()], Some(&repeats))?;
    keys.iter().try_for_each(|key| label(&mut group, key))?;
    group.close().map(drop)
}

fn optional<T: DataType>(
    group: &mut Group<'_, '_>,
    values: impl Iterator<Item = Option<T::T>>,
) -> Result<(), ParquetError> {
    let mut present = Vec::new();
    let values: Vec<_> =
        values.inspect(|value| present.push(value.is_some().into())).flatten().collect();
    column::<T>(group, &values, &present, None)
}

fn column<T: DataType>(
    group: &mut Group<'_, '_>,
    values: &[T::T],
    present: &[i16],
    repeats: Option<&[i16]>,
) -> Result<(), ParquetError> {
    let mut column =
        group.next_column()?.ok_or(ParquetError::General("too many columns".into()))?;
    column.typed::<T>().write_batch(values, Some(present), repeats)?;
    column.close()
}
