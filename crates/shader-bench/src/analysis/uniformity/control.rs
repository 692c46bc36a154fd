//! How statements part threads, and where those meet again.

use naga::{Block, Expression, Handle, Span, Statement};

use super::{Node, Walk};

/// The ways in which a statement may end, as bits.
type Ways = u8;
const NEXT: Ways = 1;
const BREAK: Ways = 2;
const CONTINUE: Ways = 4;
const RETURN: Ways = 8;

/// What decides which threads are at the end of a statement, and how they may leave it.
type End = (Node, Ways);

impl Walk<'_> {
    pub(super) fn body(&mut self, start: Node) {
        let (end, ways) = self.block(&self.function.body, start);
        if ways & NEXT != 0 {
            self.leave(None, end);
        }
    }

    fn block(&mut self, block: &Block, mut control: Node) -> End {
        let mut ways = NEXT;
        for (statement, &span) in block.span_iter() {
            let own;
            (control, own) = self.statement(statement, span, control);
            ways = ways & !NEXT | own;
            if own & NEXT == 0 {
                break;
            }
        }
        (control, ways)
    }

    fn statement(&mut self, statement: &Statement, span: Span, control: Node) -> End {
        let ways = match statement {
            Statement::Block(block) => return self.block(block, control),
            Statement::If { condition, accept, reject } => {
                return self.choose(*condition, &[accept, reject], false, control);
            }
            Statement::Switch { selector, cases } => {
                // A case with several values is written as empty cases that fall through.
                let bodies = cases.iter().filter(|case| !case.fall_through).map(|case| &case.body);
                return self.choose(*selector, &bodies.collect::<Vec<_>>(), true, control);
            }
            Statement::Loop { body, continuing, break_if } => {
                return self.repeat(body, continuing, *break_if, control);
            }
            Statement::Break => {
                self.breaks.last_mut().expect("it is valid").push(self.variables.clone());
                BREAK
            }
            Statement::Continue => {
                self.continues.last_mut().expect("it is valid").push(self.variables.clone());
                CONTINUE
            }
            Statement::Return { value } => {
                self.leave(*value, control);
                RETURN
            }
            _ => {
                self.act(statement, span, control);
                NEXT
            }
        };
        (control, ways)
    }

    fn leave(&mut self, value: Option<Handle<Expression>>, control: Node) {
        if let Some(value) = value {
            let value = self.value(value, control);
            self.graph.depend(self.result, value);
        }
        for (&contents, &variable) in self.contents.iter().zip(&self.variables) {
            self.graph.depend(contents, variable);
        }
    }

    fn choose(
        &mut self,
        selector: Handle<Expression>,
        branches: &[&Block],
        takes_breaks: bool,
        control: Node,
    ) -> End {
        let (selector, before) = (self.value(selector, control), self.variables.clone());
        let (mut ends, mut ways, mut arrivals) = (Vec::new(), 0, Vec::new());
        self.breaks.extend(takes_breaks.then(Vec::new));
        for branch in branches {
            let (end, own) = self.block(branch, selector);
            let variables = std::mem::replace(&mut self.variables, before.clone());
            arrivals.extend((own & NEXT != 0).then_some(variables));
            ends.push(end);
            ways |= own;
        }
        if takes_breaks {
            arrivals.extend(self.breaks.pop().unwrap_or_default());
            ways = if ways & BREAK != 0 { ways & !BREAK | NEXT } else { ways };
        }
        self.merge(&arrivals);
        // Threads meet again only if none can leave another way.
        (if ways == NEXT { control } else { self.graph.join(ends) }, ways)
    }

    fn repeat(
        &mut self,
        body: &Block,
        continuing: &Block,
        break_if: Option<Handle<Expression>>,
        control: Node,
    ) -> End {
        // These stand for the start of every turn. They gain the end of a turn below.
        let top = self.graph.join([control]);
        self.variables.iter_mut().for_each(|variable| *variable = self.graph.join([*variable]));
        let at_top = self.variables.clone();

        self.breaks.push(Vec::new());
        self.continues.push(Vec::new());
        let (mut end, ways) = self.block(body, top);
        let mut exits = self.breaks.pop().unwrap_or_default();
        let mut turns = self.continues.pop().unwrap_or_default();
        turns.extend((ways & NEXT != 0).then(|| self.variables.clone()));
        if !turns.is_empty() {
            self.merge(&turns);
            (end, _) = self.block(continuing, end);
            if let Some(condition) = break_if {
                end = self.value(condition, end);
                exits.push(self.variables.clone());
            }
            self.graph.depend(top, end);
            for (&first, &last) in at_top.iter().zip(&self.variables) {
                self.graph.depend(first, last);
            }
        }
        self.merge(&exits);
        let next = if exits.is_empty() { 0 } else { NEXT };
        (if ways & RETURN == 0 { control } else { end }, next | ways & RETURN)
    }

    /// Gives each variable the values that it has on any of the paths to this point.
    fn merge(&mut self, paths: &[Vec<Node>]) {
        for (index, variable) in self.variables.iter_mut().enumerate() {
            let values = paths.iter().map(|path| path[index]);
            *variable = match values.clone().next() {
                Some(first) if values.clone().all(|value| value == first) => first,
                _ => self.graph.join(values),
            };
        }
    }
}
