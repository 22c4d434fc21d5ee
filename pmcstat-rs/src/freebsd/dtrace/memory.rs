//! Reads the memory of a thread that is not running, in D.
//!
//! `copyin` sees only the current process, and ptrace would interrupt the thread's sleep. So this
//! follows its page tables through the kernel's direct map. A page that is not in them reads as 0.

const IS_ARM: bool = cfg!(target_arch = "aarch64");
/// The top table's virtual and physical address, in a `struct pmap`.
const TOP: [&str; 2] = if IS_ARM { ["pm_l0", "pm_l0_paddr"] } else { ["pm_pmltop", "pm_cr3"] };
const PHYSICAL_BITS: u32 = if IS_ARM { 48 } else { 52 };
/// A mask, and what it leaves of an entry that is valid and leads to another table.
const TABLE: (u64, u64) = if IS_ARM { (3, 3) } else { (0x81, 1) };

pub struct PageTables {
    pub levels: u32,
    pub page_size: u64,
}

impl PageTables {
    fn address_mask(&self) -> u64 {
        (1 << PHYSICAL_BITS) - self.page_size
    }

    /// The actions that choose the memory of `thread`.
    pub fn choose(&self, thread: &str) -> String {
        let [virtual_top, physical_top] =
            TOP.map(|field| format!("(uint64_t){thread}->td_proc->p_vmspace->vm_pmap.{field}"));
        format!(
            "this->root = {physical_top} & {:#x}; this->direct = {virtual_top} - this->root;",
            self.address_mask()
        )
    }

    /// An expression for the word at `address`.
    pub fn read(&self, address: &str) -> String {
        let (page, mask) = (self.page_size, self.address_mask());
        let index_bits = page.ilog2() - 3;
        let at = |offset: String| {
            format!("*(uint64_t *)(this->direct + (this->node & {mask:#x}) + {offset})")
        };
        let mut steps = format!("this->at = {address}, this->node = this->root | {}", TABLE.1);
        for level in (0..self.levels).rev() {
            let shift = page.ilog2() + level * index_bits;
            let entry = at(format!("(this->at >> {shift} & {}) * 8", (1 << index_bits) - 1));
            // A superpage ends the walk one level early.
            let large = page << index_bits;
            let otherwise = match level {
                0 => format!("(this->node & ~{}LL) | (this->at & {})", large - 2, large - page),
                _ => "0".into(),
            };
            let is_table = format!("(this->node & {}) == {}", TABLE.0, TABLE.1);
            steps += &format!(", this->node = {is_table} ? {entry} : {otherwise}");
        }
        let offset = format!("(this->at & {})", page - 1);
        format!(
            "({steps}, (this->node & 1) && {offset} <= {} ? {} : 0)",
            page - 8,
            at(offset.clone())
        )
    }
}
