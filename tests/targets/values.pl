# Values of the less usual kinds. Each variable keeps 1 MB, and each package Leaked::* is in a cycle.
use strict;
use warnings;
no warnings 'once';
use Tie::Hash;
use Config;
use if $Config{useithreads}, 'threads';
use Thread::Queue;
$| = 1;

sub megabyte { [map { sprintf '%1000d', $_ } 1 .. 1000] }

if ($Config{useithreads}) {
    my $started = Thread::Queue->new;
    threads->create(sub { our $of_thread = megabyte(); $started->enqueue(1); sleep })->detach;
    $started->dequeue;
} else {
    our $of_thread = megabyte();
}

tie our %tied, 'Tie::StdHash';
$tied{rows} = megabyte();
our $socket = bless \do { local *HANDLE }, 'Connection';
${*$socket}{buffer} = megabyte();
our $chopped = '';
$chopped .= 'x' x 1000 for 1 .. 1000;
substr $chopped, 0, 900_000, '';
our %keys;
undef $keys{sprintf '%1000d', $_} for 1 .. 1000;
our @queue = @{megabyte()};
shift @queue for 1 .. 10;
our $pattern = do { my $text = '(?#' . 'p' x 1_000_000 . ')'; eval 'qr/$text/' };
use constant TABLE => megabyte();

package Library { our %exported = (rows => main::megabyte()); *main::imported = \%exported }

sub leak {
    my ($code, @array, $scalar);
    $code = bless sub { $code }, 'Leaked::Code';
    @array = (bless \@array, 'Leaked::Array');
    $scalar = bless \$scalar, 'Leaked::Scalar';
    my $glob = bless \do { local *LEAKED }, 'Leaked::Glob';
    ${*$glob}{self} = $glob;
    return;
}
leak() for 1 .. 100;

our $point = $] < 5.038 ? megabyte() : eval q{
    use feature 'class';
    no warnings;
    class Point { field $trail = main::megabyte(); }
    Point->new
} || die $@;

print "ready\n";
1 while <STDIN>;
