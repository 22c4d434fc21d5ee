//! A Parquet file with a row for each sample.

use std::collections::BTreeSet;
use std::io::{self, Seek, Write};
use std::sync::Arc;
use std::time::Duration;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::Type;
use pmc_profile::{FunctionId, Labels, Profile, Table, Task, TimedSample};

use crate::error::Error;
use crate::inputs::{Inputs, Need};
use crate::options::By;

const ROWS_PER_GROUP: usize = 1 << 17;
const MAX_LABEL_COLUMNS: usize = 256;
/// A column `label_KEY` follows for each key.
const SCHEMA: &str = "message sample {
    optional binary host (STRING);
    optional binary event (STRING);
    optional binary process (STRING);
    optional binary thread (STRING);
    optional binary state (STRING);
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

/// Where a file is to stand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Alone,
    /// There its folder tells the host, and seconds from a segment's start mean nothing.
    InDataSet,
}

/// Writes every sample. `profile` keeps samples, and threads and labels apart. Stacks are root first.
pub fn write(
    profile: &Profile,
    inputs: &Inputs<'_>,
    place: Place,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let labels = profile.groups().iter().flat_map(|group| group.labels.iter());
    let keys: BTreeSet<_> = labels.map(|(key, _)| key).filter(|&key| key != Labels::HOST).collect();
    if keys.len() > MAX_LABEL_COLUMNS {
        return Err(Error::TooManyLabelKeys { most: MAX_LABEL_COLUMNS });
    }
    let names = profile.functions().map(|function| (&*function.name).into());
    let has_times = inputs.have(Need::Times);
    let started = inputs.started().filter(|_| has_times);
    let columns = Columns { profile, names, keys, has_times, started, place };
    // The writer needs a sink that it may send to another thread.
    let mut file = tempfile::tempfile().map_err(pmc_output::Error::temporary)?;
    columns.write_file(&file).map_err(|error| pmc_output::Error::temporary(error.into()))?;
    file.rewind()?;
    Ok(io::copy(&mut file, out).map(drop)?)
}

fn schema(keys: &BTreeSet<&str>, place: Place) -> Result<Arc<Type>, ParquetError> {
    let mut fields = parse_message_type(SCHEMA)?.get_fields().to_vec();
    fields.retain(|field| place == Place::Alone || !["host", "seconds"].contains(&field.name()));
    for name in keys.iter().map(|key| format!("label_{key}")) {
        let column = Type::primitive_type_builder(&name, Physical::BYTE_ARRAY)
            .with_repetition(Repetition::OPTIONAL);
        fields.push(column.with_logical_type(Some(LogicalType::String)).build()?.into());
    }
    Type::group_type_builder("sample").with_fields(fields).build().map(Arc::new)
}

type Group<'a, 'f> = SerializedRowGroupWriter<'a, &'f std::fs::File>;

struct Columns<'a> {
    profile: &'a Profile,
    names: Table<FunctionId, ByteArray>,
    keys: BTreeSet<&'a str>,
    has_times: bool,
    started: Option<Duration>,
    place: Place,
}

impl Columns<'_> {
    fn write_file(&self, file: &std::fs::File) -> Result<(), ParquetError> {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut writer =
            SerializedFileWriter::new(file, schema(&self.keys, self.place)?, properties.into())?;
        for samples in self.profile.timed_samples().chunks(ROWS_PER_GROUP) {
            self.write_group(writer.next_row_group()?, samples)?;
        }
        writer.close().map(drop)
    }

    fn write_group(
        &self,
        mut out: Group<'_, '_>,
        samples: &[TimedSample],
    ) -> Result<(), ParquetError> {
        let profile = self.profile;
        let groups = || samples.iter().map(|sample| &profile[sample.group]);
        let leaves = || samples.iter().map(|sample| profile.leaf(sample.stack));
        let times = || samples.iter().map(|sample| Duration::from_nanos(sample.nanoseconds));
        let label = |out: &mut Group<'_, '_>, key| {
            optional::<ByteArrayType>(out, groups().map(|own| own.labels.get(key).map(Into::into)))
        };
        let id = |task: &Option<Task>| task.as_ref().map(|task| task.id);
        let microseconds = |time| self.started?.checked_add(time)?.as_micros().try_into().ok();

        if self.place == Place::Alone {
            label(&mut out, Labels::HOST)?;
        }
        for by in [By::Event, By::Process, By::Thread, By::State] {
            optional::<ByteArrayType>(
                &mut out,
                groups().map(|own| Some((&*by.value(own)).into())),
            )?;
        }
        optional::<ByteArrayType>(&mut out, leaves().map(|leaf| Some(leaf?.name.into())))?;
        optional::<ByteArrayType>(&mut out, leaves().map(|leaf| leaf?.path().map(Into::into)))?;
        optional::<Int64Type>(&mut out, times().map(microseconds))?;
        optional::<Int64Type>(&mut out, groups().map(|own| own.cpu.map(Into::into)))?;
        optional::<Int64Type>(&mut out, groups().map(|own| id(&own.process)))?;
        optional::<Int64Type>(&mut out, groups().map(|own| id(&own.thread)))?;
        optional::<Int64Type>(
            &mut out,
            samples.iter().map(|sample| sample.weight.try_into().ok()),
        )?;
        if self.place == Place::Alone {
            let seconds = times().map(|time| self.has_times.then_some(time.as_secs_f64()));
            optional::<DoubleType>(&mut out, seconds)?;
        }
        optional::<BoolType>(&mut out, leaves().map(|leaf| Some(leaf?.location.is_kernel)))?;

        let (mut repeats, mut frames) = (Vec::new(), Vec::new());
        for (depth, frame) in
            samples.iter().flat_map(|sample| profile.frames(sample.stack).enumerate())
        {
            repeats.push(i16::from(depth > 0));
            frames.push(self.names[frame.location.function].clone());
        }
        column::<ByteArrayType>(&mut out, &frames, &vec![1; frames.len()], Some(&repeats))?;
        self.keys.iter().try_for_each(|key| label(&mut out, key))?;
        out.close().map(drop)
    }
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
