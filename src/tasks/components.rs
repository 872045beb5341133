//! Strongly connected components of a dependency graph.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

/// Returns the index of each node's strongly connected component.
pub fn find_components(
    node_count: usize,
    edges: impl Iterator<Item = (usize, usize)>,
) -> Vec<usize> {
    let mut components: Vec<_> = (0..node_count).collect();
    for nodes in kosaraju_scc(&DiGraph::<(), (), usize>::from_edges(edges)) {
        nodes.iter().for_each(|node| components[node.index()] = nodes[0].index());
    }
    components
}
