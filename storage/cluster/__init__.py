"""What several nodes need to share one database: their leases, their list, and files in transit."""
