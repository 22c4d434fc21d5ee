//! The eBPF program that copies a thread's labels in the sampling interrupt.
//!
//! For each variable it looks up the process's [`Recipe`], follows that through the process's own
//! GOT and thread vector, and writes a record just before the sample's. Any read that fails ends
//! the attempt, so a library that is not yet relocated, or is gone, gives nothing. If it is what
//! the variable points to that cannot be read, the record says where that is.

use kmod_shim::bpf::Operation::*;
use kmod_shim::bpf::Register::{self, *};
use kmod_shim::bpf::Test::*;
use kmod_shim::bpf::{Assembler, Helper, KernelTypes, Label, Map};

use super::Format;
use crate::cli::MAX_VARIABLE_SIZE;

/// How to reach one variable in one process: the words of a value in the map.
pub type Recipe = [i64; 11];

/// The positions in a [`Recipe`].
pub mod step {
    /// Comes back in each record.
    pub const ID: usize = 0;
    pub const WORD_SIZE: usize = 1;
    /// One of [`super::way`].
    pub const WAY: usize = 2;
    /// The run-time address of a GOT slot.
    pub const SLOT: usize = 3;
    pub const ADDEND: usize = 4;
    pub const SIZE: usize = 5;
    /// The layout of the thread vector. An entry size of 0 means that it is not known.
    pub const VECTOR: usize = 6;
    pub const ENTRY_SIZE: usize = 7;
    pub const FIRST_ENTRY: usize = 8;
    /// From the vector's address to its number of entries.
    pub const LENGTH: usize = 9;
    /// Whether a descriptor states the generation that the vector must have reached, as glibc's do.
    pub const HAS_GENERATION: usize = 10;
}

pub mod way {
    pub const FIXED: i32 = 0;
    pub const OFFSET: i32 = 1;
    pub const DESCRIPTOR: i32 = 2;
    pub const MODULE_AND_OFFSET: i32 = 3;
    pub const MODULE: i32 = 4;
}

/// A record is the recipe's id and the length of the data, 32 bits each, and the data.
const DATA: i16 = 8;
/// In place of a length: the data is the address and the size of a read that failed, 64 bits each.
pub const UNREADABLE: u32 = 1 << 30 | 16;
const DATA_MASK: i32 = 0x1fff;
pub const SCRATCH_SIZE: usize = DATA_MASK as usize + 1024;
pub const CONTEXT_HEADER: i16 = 28;
const MAX_ATTRIBUTE_BYTES: i32 = 2048;
const MAX_LABELS: i16 = 16;
const MAX_KEY: i32 = 64;
const MAX_VALUE: i32 = 255;
/// No static TLS lies so far from the thread pointer, and no heap so near to address 0.
const STATIC_REACH: i32 = 4 << 20;

const CONTEXT: Register = R6;
const RECIPE: Register = R7;
const RECORD: Register = R8;
const VALUE: Register = R9;

type Place = (Register, i16);
/// The process id, then the variable's position.
const KEY: Place = (Frame, -8);
const THREAD_POINTER: Place = (Frame, -16);
const MODULE: Place = (Frame, -24);
const OFFSET: Place = (Frame, -32);
const GENERATION: Place = (Frame, -40);
const VECTOR: Place = (Frame, -48);
const COUNT: Place = (Frame, -56);
const ARRAY: Place = (Frame, -64);
/// Four words, into which the target's memory is read.
const BUFFER: Place = (Frame, -96);
/// Of the latest read.
const READ_ADDRESS: Place = (Frame, -104);
const READ_SIZE: Place = (Frame, -112);

fn recipe(position: usize) -> Place {
    (RECIPE, 8 * position as i16)
}

/// Where a task's structure has its thread pointer.
pub struct TaskOffsets {
    wide: u32,
    /// On x86, the descriptor of a 32-bit program's GS segment.
    narrow: Option<u32>,
}

impl TaskOffsets {
    pub fn new(types: &KernelTypes) -> Option<Self> {
        let field = |path: &[&str]| types.offset("task_struct", path);
        let wide = field(&["thread", "fsbase"]).or_else(|| field(&["thread", "uw", "tp_value"]))?;
        Some(Self { wide, narrow: field(&["thread", "tls_array"]) })
    }
}

pub struct Maps {
    pub recipes: Map,
    pub outputs: Map,
}

/// The code that reads labels, for one program.
pub struct LabelCode<'a> {
    pub formats: &'a [Format],
    pub maps: &'a Maps,
    /// Its own, as one program may interrupt another.
    pub scratch: Map,
    pub offsets: &'a TaskOffsets,
    /// The device and inode of the pid namespace, unless that is the machine's first.
    pub namespace: Option<(u64, u64)>,
}

impl LabelCode<'_> {
    /// It takes the program's context in `R1`, and uses every register and the top of the frame.
    pub fn append_to(&self, code: &mut Assembler) {
        let Self { formats, maps, offsets, namespace, .. } = *self;
        let end = code.label();
        code.set(CONTEXT, R1).store(8, KEY, 0).set_map(R1, &self.scratch).address(R2, KEY);
        code.call(Helper::MapLookup).jump_if(R0, Equal, 0, end).set(RECORD, R0);
        if let Some((device, inode)) = namespace {
            code.set_wide(R1, device).set_wide(R2, inode).address(R3, KEY).set(R4, 8);
            code.call(Helper::CurrentIdsInNamespace).jump_if(R0, Unequal, 0, end).load(8, R0, KEY);
        } else {
            code.call(Helper::CurrentIds);
        }
        code.apply(ShiftRight, R0, 32).store(4, KEY, R0);
        for (format, position) in formats.iter().zip(0..) {
            let failed = code.label();
            code.store(4, (Frame, KEY.1 + 4), position).set_map(R1, &maps.recipes).address(R2, KEY);
            code.call(Helper::MapLookup).jump_if(R0, Equal, 0, failed).set(RECIPE, R0);
            for (word, offset) in [(8, Some(offsets.wide)), (4, offsets.narrow)] {
                let Some(offset) = offset else { continue };
                let other = code.label();
                code.load(8, R0, recipe(step::WORD_SIZE)).jump_if(
                    R0,
                    Unequal,
                    i32::from(word),
                    other,
                );
                let mut reader = Reader { code, word, failed, unreadable: None };
                reader.find_thread_pointer(offset);
                reader.find_variable();
                match format {
                    Format::ThreadContext => reader.copy_thread_context(),
                    Format::CustomLabels => reader.copy_custom_labels(),
                    Format::Plain(..) => reader.copy_plain(),
                }
                reader.send(&maps.outputs);
                code.jump(failed).place(other);
            }
            code.place(failed);
        }
        code.place(end);
    }
}

struct Reader<'a> {
    code: &'a mut Assembler,
    word: i16,
    failed: Label,
    /// Where a read that fails goes instead, once such a failure means that labels are missed.
    unreadable: Option<Label>,
}

impl Reader<'_> {
    /// Reads `R2` bytes at `R3` to `R1`.
    fn read(&mut self) -> &mut Assembler {
        self.code.apply(if self.word == 4 { MoveLow } else { Move }, R3, R3);
        if self.unreadable.is_some() {
            self.code.store(8, READ_ADDRESS, R3).store(8, READ_SIZE, R2);
        }
        self.code.call(Helper::ReadUser).jump_if(
            R0,
            Unequal,
            0,
            self.unreadable.unwrap_or(self.failed),
        )
    }

    /// Replaces the variable's address in `VALUE` with the pointer that it holds. A thread has
    /// labels if that is not null, so reads that fail from here on are reported.
    fn follow_variable(&mut self) {
        let failed = self.failed;
        self.follow(1).jump_if(VALUE, Equal, 0, failed);
        self.unreadable = Some(self.code.label());
    }

    /// Reads words at `VALUE` into the buffer, and leaves the first of them in `VALUE`.
    fn follow(&mut self, words: i16) -> &mut Assembler {
        let word = self.word;
        self.code.address(R1, BUFFER).set(R2, i32::from(words * word)).set(R3, VALUE);
        self.read().load(word, VALUE, BUFFER)
    }

    /// Copies a word of the buffer to `place`.
    fn keep(&mut self, index: i16, place: Place) -> &mut Assembler {
        self.code.load(self.word, R0, (Frame, BUFFER.1 + index * self.word)).store(8, place, R0)
    }

    fn add(&mut self, place: Place) -> &mut Assembler {
        self.code.load(8, R0, place).apply(Add, VALUE, R0)
    }

    fn at_most(&mut self, register: Register, most: i32) -> &mut Assembler {
        let fits = self.code.label();
        self.code.jump_if(register, AtMost, most, fits).set(register, most).place(fits)
    }

    fn find_thread_pointer(&mut self, offset: u32) {
        let code =
            self.code.call(Helper::CurrentTask).set(R3, R0).apply(Add, R3, offset.cast_signed());
        code.address(R1, THREAD_POINTER).set(R2, 8).call(Helper::ReadKernel).load(
            8,
            VALUE,
            THREAD_POINTER,
        );
        if self.word == 4 {
            // A descriptor has its base in bits 16-39 and 56-63.
            code.set(R0, VALUE).apply(ShiftRight, R0, 56).apply(ShiftLeft, R0, 24);
            code.apply(ShiftRight, VALUE, 16).apply(And, VALUE, 0xff_ffff).apply(Or, VALUE, R0);
        }
        code.jump_if(VALUE, Equal, 0, self.failed).store(8, THREAD_POINTER, VALUE);
    }

    /// Leaves the variable's address in `VALUE`.
    fn find_variable(&mut self) {
        let [is_static, descriptor, dynamic, found] = std::array::from_fn(|_| self.code.label());
        let (failed, word) = (self.failed, self.word);
        let when = |code: &mut Assembler, way, label| {
            _ = code.load(8, R0, recipe(step::WAY)).jump_if(R0, Equal, way, label)
        };
        when(
            self.code.set(VALUE, 0).store(8, GENERATION, 0).store(8, OFFSET, 0),
            way::FIXED,
            is_static,
        );
        self.code.load(8, VALUE, recipe(step::SLOT));
        when(self.follow(2), way::DESCRIPTOR, descriptor);
        when(
            self.code.jump_if(VALUE, Equal, 0, failed).store(8, MODULE, VALUE),
            way::OFFSET,
            is_static,
        );
        when(self.code, way::MODULE, dynamic);
        self.keep(1, OFFSET).jump(dynamic);

        self.code
            .place(descriptor)
            .load(word, VALUE, (Frame, BUFFER.1 + word))
            .jump_if(VALUE, Equal, 0, failed);
        self.code.set(R0, VALUE).apply(Add, R0, STATIC_REACH).apply(
            if word == 4 { MoveLow } else { Move },
            R0,
            R0,
        );
        self.code.jump_if(R0, AtMost, 2 * STATIC_REACH, is_static);
        self.follow(3).store(8, MODULE, VALUE);
        self.keep(1, OFFSET)
            .load(8, R0, recipe(step::HAS_GENERATION))
            .jump_if(R0, Equal, 0, dynamic);
        self.keep(2, GENERATION);

        self.code
            .place(dynamic)
            .load(8, R0, recipe(step::ENTRY_SIZE))
            .jump_if(R0, Equal, 0, failed);
        self.code.load(8, VALUE, THREAD_POINTER);
        self.add(recipe(step::VECTOR));
        self.follow(1).store(8, VECTOR, VALUE);
        self.follow(1)
            .load(8, R0, GENERATION)
            .jump_if(R0, Above, VALUE, failed)
            .load(8, VALUE, VECTOR);
        self.add(recipe(step::LENGTH));
        self.follow(1).load(8, R0, MODULE).jump_if(R0, Above, VALUE, failed);
        self.code.load(8, VALUE, recipe(step::ENTRY_SIZE)).apply(Multiply, VALUE, R0);
        self.add(VECTOR);
        self.add(recipe(step::FIRST_ENTRY));
        // 0 and -1 both stand for a block that the thread has not needed yet.
        self.follow(1).set(R0, VALUE).apply(Add, R0, 1).apply(
            if word == 4 { MoveLow } else { Move },
            R0,
            R0,
        );
        self.code.jump_if(R0, AtMost, 1, failed);
        self.add(OFFSET).jump(found).place(is_static);
        self.add(THREAD_POINTER).place(found);
        self.add(recipe(step::ADDEND));
    }

    fn copy_plain(&mut self) {
        self.code.load(8, R2, recipe(step::SIZE));
        self.at_most(R2, MAX_VARIABLE_SIZE.cast_signed())
            .store(4, (RECORD, 4), R2)
            .address(R1, (RECORD, DATA))
            .set(R3, VALUE);
        self.read();
    }

    fn copy_thread_context(&mut self) {
        let (failed, header) = (self.failed, i32::from(CONTEXT_HEADER));
        self.follow_variable();
        self.code.address(R1, (RECORD, DATA)).set(R2, header).set(R3, VALUE);
        self.read().load(1, R0, (RECORD, DATA + 24)).jump_if(R0, Unequal, 1, failed).load(
            2,
            R2,
            (RECORD, DATA + 26),
        );
        self.at_most(R2, MAX_ATTRIBUTE_BYTES).set(R0, R2).apply(Add, R0, header).store(
            4,
            (RECORD, 4),
            R0,
        );
        self.code.address(R1, (RECORD, DATA + CONTEXT_HEADER)).address(R3, (VALUE, CONTEXT_HEADER));
        self.read();
    }

    /// Writes each key and value behind a byte with its length.
    fn copy_custom_labels(&mut self) {
        let (done, word) = (self.code.label(), self.word);
        self.follow_variable();
        self.follow(2).store(8, ARRAY, VALUE).store(4, (RECORD, 4), 0);
        self.keep(1, COUNT);
        for index in 0..MAX_LABELS {
            let next = self.code.label();
            self.code.load(8, R0, COUNT).jump_if(R0, AtMost, i32::from(index), done);
            self.code.load(8, VALUE, ARRAY).apply(Add, VALUE, i32::from(index * 4 * word));
            self.follow(4).load(word, R0, (Frame, BUFFER.1 + word)).jump_if(R0, Equal, 0, next);
            for (at, most) in [(BUFFER.1, MAX_KEY), (BUFFER.1 + 2 * word, MAX_VALUE)] {
                self.code.load(word, R2, (Frame, at));
                // The length so far stays in memory, where the verifier does not follow its values.
                self.at_most(R2, most)
                    .load(4, R0, (RECORD, 4))
                    .apply(And, R0, DATA_MASK)
                    .set(R1, RECORD)
                    .apply(Add, R1, R0);
                self.code.apply(Add, R0, R2).apply(Add, R0, 1).store(4, (RECORD, 4), R0).store(
                    1,
                    (R1, DATA),
                    R2,
                );
                self.code.apply(Add, R1, i32::from(DATA) + 1).load(word, R3, (Frame, at + word));
                self.read();
            }
            self.code.place(next);
        }
        self.code.place(done);
    }

    fn send(&mut self, outputs: &Map) {
        const OWN_CPU: i32 = -1;
        if let Some(unreadable) = self.unreadable {
            let filled = self.code.label();
            self.code.jump(filled).place(unreadable).store(
                4,
                (RECORD, 4),
                UNREADABLE.cast_signed(),
            );
            self.code.load(8, R0, READ_ADDRESS).store(8, (RECORD, DATA), R0);
            self.code.load(8, R0, READ_SIZE).store(8, (RECORD, DATA + 8), R0).place(filled);
        }
        let code = self.code.load(8, R0, recipe(step::ID)).store(4, (RECORD, 0), R0);
        code.set(R1, CONTEXT).set_map(R2, outputs).apply(MoveLow, R3, OWN_CPU).set(R4, RECORD);
        code.load(4, R5, (RECORD, 4))
            .apply(And, R5, DATA_MASK)
            .apply(Add, R5, i32::from(DATA))
            .call(Helper::Output);
    }
}
