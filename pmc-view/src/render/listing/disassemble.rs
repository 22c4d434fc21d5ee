//! Machine code as text.

use std::collections::BTreeMap;
use std::ops::Range;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Formatter, GasFormatter, IntelFormatter, Mnemonic, OpKind,
};
use pmc_image::{ElfAddress, Image, Machine, demangle};
use pmc_output::text::lossy;
use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

const MAX_FUNCTION_SIZE: u64 = 4 << 20;

pub struct Instruction {
    pub addresses: Range<u64>,
    pub text: String,
    pub flow: Flow,
    /// That of a direct jump or call.
    pub target: Option<u64>,
}

/// What runs after an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    #[default]
    Next,
    /// The same, and it is only padding.
    Nop,
    Conditional,
    Jump,
    Call,
    Return,
}

/// An instruction, with the code that it branches to or the memory that it names.
struct Decoded {
    length: usize,
    text: String,
    flow: Flow,
    target: Option<u64>,
    memory: Option<u64>,
}

/// The instructions in `range`; `None` if no file holds them, or for another machine.
pub fn disassemble(image: &Image, range: Range<u64>, is_intel: bool) -> Option<Vec<Instruction>> {
    let file = image.file()?;
    let code = file.code_from(image.file_address(ElfAddress(range.start))?)?;
    let code = &code[..code.len().min((range.end - range.start).min(MAX_FUNCTION_SIZE) as usize)];
    let decoded = match file.machine() {
        Machine::AMD64 => x86(64, code, range.start, is_intel),
        Machine::I386 => x86(32, code, range.start, is_intel),
        Machine::ARM64 => arm64(code, range.start),
        _ => return None,
    };
    let (relocated, mut end) = (file.relocated_names(), range.start);
    let finish = |decoded: Decoded| {
        let addresses = end..end.saturating_add(decoded.length as u64);
        end = addresses.end;
        let name =
            operand_name(image, &relocated, &addresses, &decoded).map(|name| format!(" <{name}>"));
        let Decoded { text, flow, target, .. } = decoded;
        // In a module, the target of a relocated call is not yet filled in.
        let is_relocated = relocated
            .range(ElfAddress(addresses.start)..ElfAddress(addresses.end))
            .next()
            .is_some();
        let target = target.filter(|_| !is_relocated && !matches!(flow, Flow::Next | Flow::Nop));
        Instruction { addresses, text: text + &name.unwrap_or_default(), flow, target }
    };
    Some(decoded.into_iter().map(finish).collect())
}

fn operand_name(
    image: &Image,
    relocated: &BTreeMap<ElfAddress, &[u8]>,
    own: &Range<u64>,
    decoded: &Decoded,
) -> Option<String> {
    let readable =
        |name: &[u8]| Some(demangle(&lossy(name)).into_owned()).filter(|name| !name.is_empty());
    // In a module, such an operand holds nothing until it is loaded.
    let inside =
        relocated.range(ElfAddress(own.start)..ElfAddress(own.end)).next().map(|entry| entry.1);
    if let Some(name) = inside.or_else(|| relocated.get(&ElfAddress(decoded.memory?))) {
        return readable(name);
    }
    let target = decoded.target?;
    let function = image.function_at(ElfAddress(target)).0?;
    match target - function.start.0 {
        0 => readable(function.name),
        offset if image.function_at(ElfAddress(own.start)).0 == Some(function) => {
            Some(format!("+{offset:#x}"))
        }
        offset => Some(format!("{}+{offset:#x}", readable(function.name)?)),
    }
}

/// The text of each x86 instruction in `code`.
pub fn x86_texts(bits: u32, code: &[u8], start: u64) -> impl Iterator<Item = String> {
    x86(bits, code, start, false).into_iter().map(|decoded| decoded.text)
}

fn x86(bits: u32, code: &[u8], start: u64, is_intel: bool) -> Vec<Decoded> {
    let mut formatter: Box<dyn Formatter> =
        if is_intel { Box::new(IntelFormatter::new()) } else { Box::new(GasFormatter::new()) };
    let options = formatter.options_mut();
    options.set_first_operand_char_index(8);
    options.set_uppercase_hex(false);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_rip_relative_addresses(true);
    let decode = |instruction: iced_x86::Instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        let is_branch =
            matches!(instruction.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64);
        let memory =
            instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address());
        let flow = match instruction.flow_control() {
            FlowControl::ConditionalBranch => Flow::Conditional,
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Flow::Jump,
            // iced takes a system call for a call, but a program's branch stack does not show it.
            FlowControl::Call | FlowControl::IndirectCall
                if instruction.mnemonic() == Mnemonic::Call =>
            {
                Flow::Call
            }
            FlowControl::Return => Flow::Return,
            _ if instruction.mnemonic() == Mnemonic::Nop => Flow::Nop,
            _ => Flow::Next,
        };
        Decoded {
            length: instruction.len(),
            text,
            flow,
            target: is_branch.then(|| instruction.near_branch_target()),
            memory,
        }
    };
    Decoder::with_ip(bits, code, start, DecoderOptions::NONE).into_iter().map(decode).collect()
}

fn arm64(code: &[u8], start: u64) -> Vec<Decoded> {
    let decode = |(word, index): (&[u8; 4], u64)| {
        let address = start.wrapping_add(4 * index);
        let Ok(instruction) = InstDecoder::default().decode(&mut U8Reader::new(word)) else {
            return Decoded {
                length: 4,
                text: format!(".inst   {:#010x}", u32::from_le_bytes(*word)),
                flow: Flow::Next,
                target: None,
                memory: None,
            };
        };
        let is_page = instruction.opcode == Opcode::ADRP;
        let target = instruction.operands.iter().find_map(|operand| match *operand {
            Operand::PCOffset(offset) => {
                Some(if is_page { address & !0xfff } else { address }.wrapping_add_signed(offset))
            }
            _ => None,
        });
        let text = match (instruction.to_string(), target) {
            (text, Some(target)) => {
                format!("{}{target:#x}", text.split('$').next().unwrap_or_default())
            }
            (text, None) => text,
        };
        let flow = arm64_flow(text.split(' ').next().unwrap_or_default());
        let text = text
            .split_once(' ')
            .map_or(text.clone(), |(name, operands)| format!("{name:7} {operands}"));
        Decoded { length: 4, text, flow, target: target.filter(|_| !is_page), memory: None }
    };
    code.as_chunks().0.iter().zip(0..).map(decode).collect()
}

fn arm64_flow(mnemonic: &str) -> Flow {
    // The suffixes are those of pointer authentication.
    let is = |stem| {
        mnemonic
            .strip_prefix(stem)
            .is_some_and(|rest| ["", "aa", "ab", "aaz", "abz"].contains(&rest))
    };
    match mnemonic {
        "cbz" | "cbnz" | "tbz" | "tbnz" => Flow::Conditional,
        _ if mnemonic.starts_with("b.") || mnemonic.starts_with("bc.") => Flow::Conditional,
        _ if is("b") || is("br") => Flow::Jump,
        _ if is("bl") || is("blr") => Flow::Call,
        _ if is("ret") || is("eret") => Flow::Return,
        "nop" => Flow::Nop,
        _ => Flow::Next,
    }
}
