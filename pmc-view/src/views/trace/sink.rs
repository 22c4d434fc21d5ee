//! Writes the flow as calls, as instructions or as folded stacks.

use std::io::{self, Write};

use foldhash::HashMap;
use pmc_trace::{BlockId, Code, Event, Exit, Memory, Program};

use super::calls::{Calls, Change, Tree};
use super::memory::Space;
use crate::IndexSet;
use crate::render::labels::folded_frame;
use crate::render::listing::x86_texts;

/// Deeper calls are not indented further.
const MAX_INDENT: usize = 200;

/// What to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Calls and returns, indented.
    Calls,
    /// A line for each instruction.
    Instructions,
    /// Stacks with their numbers of instructions.
    Folded,
}

/// What is known of a block.
#[derive(Clone)]
struct Named {
    function: u32,
    offset: u64,
    is_entry_point: bool,
}

impl Named {
    fn at(address: u64, space: &Space, demangles: bool, functions: &mut IndexSet<String>) -> Self {
        let (name, offset) = space.function(address, demangles);
        let function = functions.insert_full(name).0 as u32;
        Self { function, offset, is_entry_point: space.is_entry_point(address) }
    }
}

/// A program with the names of its blocks.
pub struct Process {
    pub program: Program<Space>,
    names: Vec<Option<Named>>,
    /// The lines of each block that has been listed.
    listings: HashMap<BlockId, Vec<String>>,
}

impl Process {
    pub fn new(space: Space) -> Self {
        Self { program: Program::new(space), names: Vec::new(), listings: HashMap::default() }
    }
}

pub struct Sink<'a> {
    form: Form,
    demangles: bool,
    out: &'a mut dyn Write,
    functions: IndexSet<String>,
    tree: Tree,
    /// The instructions of each node of the tree.
    weights: Vec<u64>,
    tid: u32,
    calls: Calls,
    other_threads: HashMap<u32, Calls>,
    pub instructions: u64,
    has_written_kernel_address: bool,
}

impl<'a> Sink<'a> {
    pub fn new(form: Form, demangles: bool, out: &'a mut dyn Write) -> Self {
        let (functions, tree, weights, calls, other_threads) = Default::default();
        Self {
            form,
            demangles,
            out,
            functions,
            tree,
            weights,
            tid: 0,
            calls,
            other_threads,
            instructions: 0,
            has_written_kernel_address: false,
        }
    }

    /// Whether a kernel address is in what it writes, by itself or in place of a name.
    pub fn has_kernel_addresses(&self) -> bool {
        self.has_written_kernel_address
            || self.functions.iter().any(|name| pmc_output::privacy::mentions_kernel_address(name))
    }

    pub fn switch_to(&mut self, pid: i32, tid: u32) -> io::Result<()> {
        if tid == self.tid {
            return Ok(());
        }
        let calls =
            std::mem::replace(&mut self.calls, self.other_threads.remove(&tid).unwrap_or_default());
        self.other_threads.insert(std::mem::replace(&mut self.tid, tid), calls);
        self.remark(format_args!("thread {tid} of process {pid}"))
    }

    fn remark(&mut self, text: std::fmt::Arguments<'_>) -> io::Result<()> {
        if self.form == Form::Calls { writeln!(self.out, "[{text}]") } else { Ok(()) }
    }

    /// Takes any event but [`Event::Ran`].
    pub fn note(&mut self, event: Event, process: &mut Process) -> io::Result<()> {
        match event {
            Event::Interrupted(address) => {
                // The branch that led here has had no block to show its effect.
                let named = Named::at(
                    address,
                    process.program.memory(),
                    self.demangles,
                    &mut self.functions,
                );
                self.enter(&named, address)?;
                self.calls.last = Some((Exit::Far, address));
            }
            Event::Overflow | Event::Fault(_) => {
                self.calls = Calls::default();
                self.remark(format_args!(
                    "{}",
                    if event == Event::Overflow { "overflow" } else { "error" }
                ))?;
            }
            Event::Unmapped(address) if !matches!(self.calls.last, Some((Exit::Far, _))) => {
                self.calls.last = self.calls.last.map(|(_, resume)| (Exit::Far, resume));
                self.has_written_kernel_address |= address >> 63 != 0 && self.form != Form::Folded;
                self.remark(format_args!("code outside every mapping, at {address:#x}"))?;
            }
            _ => {}
        }
        Ok(())
    }

    #[inline]
    pub fn ran(&mut self, id: BlockId, count: usize, process: &mut Process) -> io::Result<()> {
        self.instructions += count as u64;
        let block = process.program.block(id);
        if process.names.len() <= id.0 {
            process.names.resize(id.0 + 1, None);
        }
        let named = process.names[id.0].get_or_insert_with(|| {
            Named::at(block.start, process.program.memory(), self.demangles, &mut self.functions)
        });
        if self.form == Form::Instructions {
            self.has_written_kernel_address |= block.start >> 63 != 0;
            let lines = process.listings.entry(id).or_insert_with(|| {
                let Code::Bytes(code) = process.program.memory().code_at(block.start) else {
                    return Vec::new();
                };
                let texts = x86_texts(
                    block.bits,
                    &code[..code.len().min(block.end.wrapping_sub(block.start) as usize)],
                    block.start,
                );
                let name = folded_frame(&self.functions[named.function as usize]);
                let line = |(address, text): (u64, _)| {
                    format!(
                        "{address:#x} {name}+{:#x}  {text}\n",
                        named.offset.wrapping_add(address.wrapping_sub(block.start))
                    )
                };
                block.addresses().zip(texts).map(line).collect()
            });
            return lines
                .iter()
                .take(count)
                .try_for_each(|line| self.out.write_all(line.as_bytes()));
        }
        self.enter(named, block.start)?;
        self.weights[self.calls.node()] += count as u64;
        self.calls.last = Some(if count == block.instruction_count() {
            (block.exit, block.end)
        } else {
            (Exit::Next, 0)
        });
        Ok(())
    }

    #[inline]
    fn enter(&mut self, named: &Named, address: u64) -> io::Result<()> {
        // A system call that goes on there was an exec, which leaves no caller.
        if named.is_entry_point && matches!(self.calls.last, Some((Exit::Far, _))) {
            self.calls = Calls::default();
        }
        let change = self.calls.enter(named.function, address, named.offset == 0, &mut self.tree);
        let Some(change) = change else { return Ok(()) };
        self.weights.resize(self.tree.len() + 1, 0);
        if self.form != Form::Calls {
            return Ok(());
        }
        let (word, depth) = match change {
            Change::Call => ("call", self.calls.depth() - 1),
            Change::Interrupt => ("interrupt", self.calls.depth() - 1),
            Change::Jump => ("jump to", self.calls.depth() - 1),
            Change::Return => ("return to", self.calls.depth()),
        };
        writeln!(
            self.out,
            "{:1$}{word} {2}",
            "",
            2 * depth.min(MAX_INDENT),
            folded_frame(&self.functions[named.function as usize])
        )
    }

    pub fn finish(self) -> io::Result<()> {
        let names: Vec<_> = self.functions.iter().map(|name| folded_frame(name)).collect();
        let weighted =
            self.weights.iter().enumerate().filter(|node| *node.1 > 0 && self.form == Form::Folded);
        for (node, weight) in weighted {
            let path = std::iter::successors(self.tree.get_index(node.wrapping_sub(1)), |node| {
                self.tree.get_index(node.0.wrapping_sub(1))
            });
            let mut frames: Vec<_> = path.map(|node| &*names[node.1 as usize]).collect();
            frames.reverse();
            writeln!(self.out, "{} {weight}", frames.join(";"))?;
        }
        Ok(())
    }
}
