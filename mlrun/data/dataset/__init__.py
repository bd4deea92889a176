"""From typed columns to the rows that an experiment learns from: roles, copies, checks and dependence."""
