//! A graph of what depends on what, in which some nodes are sources.

pub type Node = usize;

pub struct Graph<Source> {
    edges: Vec<Vec<Node>>,
    sources: Vec<Option<Source>>,
}

impl<Source: Copy> Graph<Source> {
    pub fn new() -> Self {
        Graph { edges: Vec::new(), sources: Vec::new() }
    }

    /// A new node that depends on `nodes`.
    pub fn join(&mut self, nodes: impl IntoIterator<Item = Node>) -> Node {
        self.edges.push(nodes.into_iter().collect());
        self.sources.push(None);
        self.edges.len() - 1
    }

    pub fn source(&mut self, source: Source) -> Node {
        let node = self.join([]);
        self.sources[node] = Some(source);
        node
    }

    pub fn depend(&mut self, node: Node, on: Node) {
        self.edges[node].push(on);
    }

    /// Gives the sources that a node depends on, leaving out those that it has given before. So
    /// any number of calls take one pass over the graph.
    pub fn search(&self) -> impl FnMut(Node) -> Vec<Source> {
        let mut seen = vec![false; self.edges.len()];
        move |start| {
            let (mut open, mut found) = (vec![start], Vec::new());
            while let Some(node) = open.pop() {
                if !std::mem::replace(&mut seen[node], true) {
                    found.extend(self.sources[node]);
                    open.extend(&self.edges[node]);
                }
            }
            found
        }
    }
}
