//! Task graphs, and the lower bound of the time that they need.

pub struct Graph(pub Vec<Task>);

/// Its id is its 1-based index in the graph.
#[derive(Clone)]
pub struct Task {
    pub score: u64,
    pub dependencies: Vec<usize>,
}

impl Graph {
    /// Parses words such as `3:5:1,2`: the id, the score, and the ids of the dependencies.
    pub fn parse(line: &str) -> Self {
        let parse_task = |(word, expected_id): (&str, usize)| {
            let mut fields = word.split([':', ',']).filter(|field| !field.is_empty());
            let mut read_number = || fields.next().map(|field| field.parse::<usize>().expect(word));
            assert_eq!(read_number(), Some(expected_id), "ids must be consecutive from 1");
            let score = read_number().expect(word) as u64;
            Task { score, dependencies: std::iter::from_fn(read_number).collect() }
        };
        Self(line.split_whitespace().zip(1..).map(parse_task).collect())
    }

    /// Each task after the first `root_count` depends on up to two earlier ones.
    pub fn generate(seed: u64, task_count: usize, root_count: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let generate_task = |index: usize| {
            let count = if index < root_count { 0 } else { random.usize(..3) };
            let mut dependencies: Vec<_> = (0..count).map(|_| random.usize(1..=index)).collect();
            dependencies.dedup();
            Task { score: random.u64(1..=6), dependencies }
        };
        Self((0..task_count).map(generate_task).collect())
    }

    pub fn sum_scores(&self) -> u64 {
        self.0.iter().map(|task| task.score).sum()
    }

    /// Returns the longer of the critical path and the sum divided by `job_count`, in score units.
    pub fn compute_lower_bound(&self, job_count: usize) -> f64 {
        let mut end_times = vec![None; self.0.len()];
        let ids = 1..=self.0.len();
        let critical_path = ids.map(|id| self.compute_end_time(id, &mut end_times)).max();
        (critical_path.unwrap_or(0) as f64).max(self.sum_scores() as f64 / job_count as f64)
    }

    fn compute_end_time(&self, id: usize, end_times: &mut [Option<u64>]) -> u64 {
        if let Some(end_time) = end_times[id - 1] {
            return end_time;
        }
        let Task { score, dependencies } = &self.0[id - 1];
        let start = dependencies.iter().map(|id| self.compute_end_time(*id, end_times)).max();
        *end_times[id - 1].insert(start.unwrap_or(0) + score)
    }
}
