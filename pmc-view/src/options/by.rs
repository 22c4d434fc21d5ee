//! What the rows of a table, or the root frames of stacks, stand for.

use std::borrow::Cow;
use std::str::FromStr;

use pmc_profile::{Detail, Function, Group, Query, Split, State, Task};

/// What samples are told apart by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum By {
    #[default]
    Function,
    Image,
    Line,
    Process,
    /// The name of the process, whatever its id.
    Comm,
    Thread,
    Cpu,
    Event,
    /// Running, runnable or blocked.
    State,
    /// The value of the label with this key.
    Label(String),
}

impl FromStr for By {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "function" => Self::Function,
            "image" => Self::Image,
            "line" => Self::Line,
            "process" => Self::Process,
            "comm" => Self::Comm,
            "thread" => Self::Thread,
            "cpu" => Self::Cpu,
            "event" => Self::Event,
            "state" => Self::State,
            _ => Self::Label(
                (text.strip_prefix("label:").filter(|key| !key.is_empty()))
                    .ok_or("give function, image, line, process, comm, thread, cpu, event, state or label:KEY")?
                    .into(),
            ),
        })
    }
}

impl By {
    /// Whether it is a property of frames, and not of whole samples.
    pub fn is_of_frames(&self) -> bool {
        matches!(self, Self::Function | Self::Image | Self::Line)
    }

    /// Whether rows are named after frames, and so may show addresses.
    pub fn shows_frames(&self) -> bool {
        matches!(self, Self::Function | Self::Line)
    }

    /// Makes `split` keep apart what differs in it.
    pub fn split(&self, split: &mut Split) {
        split.process |= matches!(self, Self::Process | Self::Comm | Self::Thread);
        split.thread |= *self == Self::Thread;
        split.cpu |= *self == Self::Cpu;
        split.labels |= matches!(self, Self::Label(_));
    }

    /// Makes `query` count what a table of it needs, and no more.
    pub fn prepare(&self, query: &mut Query) {
        query.detail = match self {
            Self::Function | Self::Image => Detail::Function,
            Self::Line => Detail::Line,
            _ => Detail::NoStacks,
        };
        query.no_inline |= *self == Self::Image && query.filter.is_empty();
        self.split(&mut query.split);
    }

    /// The same for a view that sets idle samples apart, which only their stacks tell.
    pub fn prepare_with_idle(&self, query: &mut Query) {
        self.prepare(query);
        if query.detail == Detail::NoStacks {
            query.detail = Detail::Function;
            query.no_inline |= query.filter.is_empty();
        }
    }

    fn is_unknown_in(&self, group: &Group) -> bool {
        group.is_lost && *self != Self::Event
    }

    /// Its value in `group`, without ids.
    pub fn value<'a>(&self, group: &'a Group) -> Cow<'a, str> {
        let name = |task: &'a Option<Task>| {
            task.as_ref()
                .map(|task| &*task.name)
                .filter(|name| !name.is_empty())
                .unwrap_or("[unknown]")
        };
        match self {
            _ if self.is_unknown_in(group) => Function::LOST.into(),
            Self::Process | Self::Comm => name(&group.process).into(),
            Self::Thread => name(&group.thread).into(),
            Self::Cpu => group.cpu.unwrap_or(0).to_string().into(),
            Self::State => group.state.unwrap_or(State::Running).name().into(),
            Self::Label(key) => group.labels.get(key).unwrap_or("[none]").into(),
            _ => Cow::from(&*group.event),
        }
    }

    /// The process and thread ids that go with that value.
    pub fn ids(&self, group: &Group) -> [Option<i64>; 2] {
        let id =
            |task: &Option<Task>| task.as_ref().map(|task| task.id).filter(|&id| id != Task::NO_ID);
        match self {
            Self::Process => [id(&group.process), None],
            Self::Thread => [id(&group.process), id(&group.thread)],
            _ => [None; 2],
        }
    }

    /// Its value in `group`, fit to stand alone.
    pub fn title(&self, group: &Group) -> String {
        match (self, self.value(group), self.ids(group)) {
            (_, name, _) if self.is_unknown_in(group) => name.into(),
            (_, name, [_, Some(id)] | [Some(id), _]) => format!("{name} ({id})"),
            (Self::Cpu, cpu, _) => format!("cpu {cpu}"),
            (Self::Label(key), value, _) => format!("{key}={value}"),
            (_, name, _) => name.into(),
        }
    }
}
