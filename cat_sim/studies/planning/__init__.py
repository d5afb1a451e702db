"""`cat-sim plan`: the cheapest test design or platform that meets a scenario's targets."""
