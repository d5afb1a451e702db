"""What the students ask of a platform: their arrivals, their tests and their think times."""
