# Times one job for suite.py, and prints its seconds and its peak bytes above those held before.
# Usage: Rscript peers.R TABLE.csv SETUP JOB, where both are R code that sees the table as d.
arguments <- commandArgs(trailingOnly = TRUE)
suppressPackageStartupMessages(library(rpart))
d <- read.csv(arguments[1], stringsAsFactors = TRUE, na.strings = "")
invisible(eval(parse(text = arguments[2])))
job <- parse(text = arguments[3])

kilobytes <- function(field) as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE)))
invisible(rpart(Kyphosis ~ ., kyphosis))
if (grepl("survival::", arguments[3], fixed = TRUE)) invisible(loadNamespace("survival")) # which takes seconds
invisible(gc())
cat("5", file = "/proc/self/clear_refs")
before <- kilobytes("VmRSS")
times <- c()
while (sum(times) < 2 && length(times) < 200) {
  began <- Sys.time()
  eval(job)
  times <- c(times, as.numeric(Sys.time() - began, units = "secs"))
  if (length(times) == 1) peak <- kilobytes("VmHWM") - before
}
cat(median(times), 1024 * peak, "\n")
