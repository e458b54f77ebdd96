//! Tables of what supervisors' answers lead to.
