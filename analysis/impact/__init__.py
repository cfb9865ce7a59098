"""What proposed rules would log and cost, judged on a sample of real syscalls."""
