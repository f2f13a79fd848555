# Writes pattern.csv, a generated point pattern, and curves.csv.gz, what spatstat makes of it.
# Run it in this folder: Rscript expected.R
suppressMessages(library(spatstat.explore))
set.seed(1)
width <- 300
height <- 220
cells <- spatstat.random::rSSI(6, 500, owin(c(0, width), c(0, height)))
x <- round(cells$x, 3)
y <- round(cells$y, 3)
island <- (x - 90)^2 + (y - 60)^2 < 55^2
type <- ifelse(island & runif(500) < 0.8, "A", ifelse(runif(500) < 0.06, "C", "B"))
size <- round(rgamma(500, 4) * (1 + x / width), 3)
write.csv(data.frame(x, y, type, size), "pattern.csv", row.names = FALSE, quote = FALSE)

pattern <- ppp(x, y, c(0, width), c(0, height), marks = data.frame(type = factor(type), size))
result <- markcrosscorr(pattern, correction = c("isotropic", "translate", "none"))
names <- c("A", "B", "C", "size")
steps <- seq(1, 513, by = 4)
rows <- list()
for (a in 1:4) for (b in 1:4) {
  k <- as.data.frame(result$fns[[result$which[a, b]]])[steps, ]
  rows[[length(rows) + 1]] <- data.frame(
    a = names[a], b = names[b], r = k$r,
    isotropic = round(k$iso, 5), translate = round(k$trans, 5), none = round(k$un, 5)
  )
}
write.csv(do.call(rbind, rows), gzfile("curves.csv.gz"), row.names = FALSE, quote = FALSE)
