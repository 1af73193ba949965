// service.js RATE WORD...: serves RATE requests a second, by the clock, until its input ends. Under --expose-gc, a line
// forces a collection. Each request makes an array and a buffer of 16,000 bytes each. With `leak` they are lost, and
// with `sessions` they are kept for 300 requests, which is long enough to be promoted.
const [rate, ...words] = process.argv.slice(2);
const kept = [];
const began = Date.now();
let served = 0, page;

function serve() {
    page = [new Array(2000).fill(1.5), Buffer.alloc(16000, 1)];
    if (words.includes("leak"))
        kept.push(page);
    if (words.includes("sessions"))
        kept[served % 300] = page;
}

setInterval(() => {
    for (; served < (Date.now() - began) / 1000 * rate; served++)
        serve();
}, 5);
process.stdin.on("end", () => process.exit()).on("data", () => {
    gc();
    console.log("done");
});
console.log("ready");
